"""What every command does with a study or its results: play it, print it, gate it, and set the exit code."""

import shlex
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from typer import Exit

from episem.cli.flags import Ending

if TYPE_CHECKING:
    from episem.runner.gates import Gate, GateResult
    from episem.runner.progress import Watcher
    from episem.studies.base import Results, Study

WRONG_USAGE, INCOMPLETE, GATE_FAILED, INTERRUPTED = 2, 3, 4, 130

Done = TypeVar("Done")


def carry_out(
    plan: Callable[[], "Study[Any]"], ending: Ending, deliver: Callable[[Any], None] = lambda _: None
) -> None:
    """`deliver` is handed the data that `--json` prints."""

    from episem.core import terminal
    from episem.studies.routes import by_its_recorded_route

    study = None
    try:
        with terminal.keeping_stdout_clear(ending.as_json):
            study = by_its_recorded_route(plan)
            gates = read_gates(ending, study.results_class)
            terminal.warn_of(study.check(gates))
            forecast, results = (study.forecast(), None) if ending.dry_run else (None, drive(study.run))
    except KeyboardInterrupt:
        again = " The same command resumes the run." * bool(study and study.resumable)
        terminal.warn(f"Interrupted. What was finished is kept.{again}")
        raise Exit(INTERRUPTED) from None
    if results:
        deliver(results.data())
        conclude(results, gates, ending)
    elif forecast:
        terminal.print_json(forecast.data()) if ending.as_json else forecast.print()


def read_gates(ending: Ending, kind: type["Results"]) -> list["Gate"]:
    from episem.core import terminal
    from episem.reporting.junit import require_room
    from episem.runner.gates import backwards_warnings, parse_gate

    if ending.junit:
        require_room(ending.junit)
    gates = [parse_gate(condition, kind.definitions) for condition in ending.fail_if]
    terminal.warn_of(backwards_warnings(gates))
    return gates


def conclude(results: "Results", gates: Sequence["Gate"], ending: Ending) -> None:
    from episem.core import terminal

    judged, as_json, checks = results.judge(gates), ending.as_json, list(results.checks())
    if as_json:
        terminal.print_json(results.data() | {"gates": judged})
    else:
        terminal.paragraph(results.caption, style="bold")
        results.print_summary()
    terminal.warn_of(results.report.warnings)
    if not as_json:
        folder = shlex.quote(str(results.folder.path))
        if getattr(results.report, "sample", None):
            terminal.say(f"To go on from this sample, add --out {folder}, with a finer --precision or none.")
        terminal.say(f"Every figure and transcript: episem view {folder}")
    if results.stopped:
        terminal.warn(results.stopped, style="red")
    if incomplete := bool(results.stopped or not results.report.complete):
        terminal.warn(results.advice_if_incomplete)
    if ending.junit:
        whole = ("error", results.stopped or results.advice_if_incomplete) if incomplete else ("passed", "")
        write_checks(ending.junit, results.caption, judged, *checks, ("run", "complete", *whole, ""))
    enforce(judged)
    if any(check.outcome == "failure" for check in checks):
        raise Exit(GATE_FAILED)
    if incomplete:
        raise Exit(INCOMPLETE)


def write_checks(path: Path, title: str, gates: Sequence["GateResult"], *others: tuple[str, ...]) -> None:
    from episem.reporting.junit import Check, write_junit

    own = [
        Check("gates", f"fail if {each.gate}", "passed" if each.passed else "failure", each.reason) for each in gates
    ]
    write_junit(path, title, [*(Check(*each) for each in others), *own])


def enforce(results: Sequence["GateResult"]) -> None:

    from episem.core import terminal

    for result in results:
        outcome, style = ("passed", "green") if result.passed else ("FAILED", "red")
        terminal.warn(f"Gate {outcome} (fail if {result.gate}): {result.reason}.", style)
    if not all(result.passed for result in results):
        raise Exit(GATE_FAILED)


def drive(work: Callable[["Watcher"], Awaitable[Done]], *, show_progress: bool = True) -> Done:
    import asyncio
    import os
    import signal
    import threading

    from episem.runner.progress import watching

    async def watched() -> Done:
        loop, run = asyncio.get_running_loop(), asyncio.current_task()
        assert run
        # A cancelled CI job or a closed terminal is an interruption too, unless it is being ignored, as under nohup.
        for ending in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if os.name == "posix"):
            if signal.getsignal(ending) is signal.SIG_DFL and threading.current_thread() is threading.main_thread():
                loop.add_signal_handler(ending, run.cancel)
        with watching(show_progress) as watcher:
            return await work(watcher)

    try:
        return asyncio.run(watched())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
