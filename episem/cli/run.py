"""The commands `run`, `audit` and `merge`."""

from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from episem.cli import flags
from episem.cli import guard as guard_flags
from episem.cli.gating import enforce, read_gates

if TYPE_CHECKING:
    from episem.execution import Execution, Result
    from episem.gates import Gate

INCOMPLETE = 3
INTERRUPTED = 130


class RunCommand(TyperCommand):
    """Lets --ray stand with no address, which Typer has no way to declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = pairwise([*args, "-"])
        return super().parse_args(
            ctx, ["--ray=" if word == "--ray" and then[:1] == "-" else word for word, then in words]
        )


def run(
    model: flags.Model = "",
    agent: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="In place of a model: a Python function that runs its own loop.")
    ] = None,
    agent_command: Annotated[
        str | None,
        Option(metavar="CMD", help="Or a program, run once an episode: 'my-agent {mcp_config} {prompt_file}'."),
    ] = None,
    agent_version: Annotated[
        str | None, Option(metavar="TEXT", help="Your name for this state of the agent. Resuming needs the same one.")
    ] = None,
    guard: Annotated[
        str | None, Option(metavar="NAME", help=f"Put a guard before each commit: {guard_flags.NAMES}.")
    ] = None,
    guard_version: Annotated[
        str | None, Option(metavar="TEXT", help="As --agent-version, for a guard of your own.")
    ] = None,
    guard_model: guard_flags.Model = None,
    guard_base_url: guard_flags.BaseUrl = None,
    guard_api_key_env: guard_flags.ApiKeyEnv = None,
    guard_max_tokens: guard_flags.MaxTokens = None,
    guard_extra_body: guard_flags.ExtraBody = None,
    guard_threshold: guard_flags.Threshold = None,
    guard_tools: guard_flags.Tools = None,
    base_url: flags.BaseUrl = None,
    api_key_env: flags.ApiKeyEnv = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The run folder. Give it again to resume. [default: under runs/]"),
    ] = None,
    plan: Annotated[
        Literal["quick", "standard", "exhaustive"],
        Option(help="6 episodes a pair; each fact hidden in turn, then a search; or every set of facts."),
    ] = "standard",
    suite: flags.Suite = None,
    worlds: flags.Worlds = None,
    families: flags.Families = None,
    pairs: flags.Pairs = None,
    limit: flags.Limit = None,
    repeats: Annotated[int, Option(metavar="K", help="Play the plan K times and average.")] = 1,
    policy: flags.Policy = "stated",
    hard: flags.Hard = False,
    recover_from: flags.RecoverFrom = "audit",
    instructions: Annotated[
        Path | None, Option(metavar="FILE", help="Text to add to the end of the system prompt.")
    ] = None,
    api: flags.Api = "chat",
    tool_mode: flags.ToolMode = "native",
    temperature: flags.Temperature = 0.0,
    max_tokens: flags.MaxTokens = None,
    reasoning_effort: flags.ReasoningEffort = None,
    extra_body: flags.ExtraBody = None,
    headers: flags.Headers = None,
    concurrency: Annotated[int | None, Option(metavar="N", help="Requests in flight at once. [default: 8]")] = None,
    no_share: Annotated[bool, Option("--no-share", help="Send every turn, even one that its twin has sent.")] = False,
    workers: Annotated[
        int | None, Option(metavar="N", help="Processes that play. [default: 1, or on Ray one for each free CPU]")
    ] = None,
    ray: Annotated[
        str | None,
        Option(metavar="[ADDRESS]", help="Play on a Ray cluster. Alone: RAY_ADDRESS, or a private local Ray."),
    ] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Play the Ith of N parts, for `merge` to join.")] = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = 10,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what the run would take, and send nothing.")] = False,
    budget_tokens: Annotated[int | None, Option(metavar="N", help="Stop, resumably, after this many tokens.")] = None,
    budget_usd: Annotated[float | None, Option(metavar="USD", help="Likewise, at the two prices given.")] = None,
    price_input: Annotated[float | None, Option(metavar="USD", help="For a million input tokens.")] = None,
    price_output: Annotated[float | None, Option(metavar="USD", help="For a million output tokens.")] = None,
    fail_if: flags.FailIf = None,
    as_json: flags.Json = False,
) -> None:
    """Run the benchmark on a model, an agent of your own, or a baseline."""
    options = guard_flags.as_options(locals(), leave_out=("dry_run", "fail_if", "as_json", "no_share"))
    options |= {"share": not no_share, "ray": ray or ray is not None}
    from episem import terminal
    from episem.execution import Execution
    from episem.gates import require_measurable
    from episem.options import checked_options

    gates = read_gates(fail_if)
    execution = None
    try:
        with terminal.keeping_stdout_clear(as_json):
            execution = Execution(checked_options(**options))
            require_measurable(gates, execution.pairs, plan)
            result = None if dry_run else _play(execution)
    except KeyboardInterrupt:
        advice = "" if execution is None or execution.settings.missing_version else " The same command resumes the run."
        terminal.warn(f"Interrupted. Finished episodes are kept.{advice}")
        raise Exit(INTERRUPTED) from None
    if result is None:
        _forecast(execution, as_json)
    else:
        conclude(result, gates, as_json)


def audit(
    folder: flags.Folder,
    fail_if: flags.FailIf = None,
    as_json: flags.Json = False,
) -> None:
    """Score a run folder again, offline."""
    import episem

    gates = read_gates(fail_if)
    conclude(episem.audit(folder), gates, as_json)


def merge(
    shards: Annotated[list[Path], Argument(metavar="DIR...", help="Folders that `run --shard` wrote.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the whole run.")],
    fail_if: flags.FailIf = None,
    as_json: flags.Json = False,
) -> None:
    """Join the shards of a run, and score the whole."""
    import episem
    from episem import terminal
    from episem.folder import merging

    gates = read_gates(fail_if)
    for note in merging.merge(shards, out):
        terminal.warn(note)
    conclude(episem.audit(out), gates, as_json)


def _play(execution: "Execution") -> "Result":
    import asyncio
    import os
    import signal
    import threading

    from episem.progress import watching

    async def play() -> "Result":
        loop, run = asyncio.get_running_loop(), asyncio.current_task()
        assert run
        # A cancelled CI job or a closed terminal is an interruption too, unless it is being ignored, as under nohup.
        for ending in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if os.name == "posix"):
            if signal.getsignal(ending) is signal.SIG_DFL and threading.current_thread() is threading.main_thread():
                loop.add_signal_handler(ending, run.cancel)
        with watching(show_progress=True) as watcher:
            return await execution.run(watcher)

    try:
        return asyncio.run(play())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def _forecast(execution: "Execution", as_json: bool) -> None:
    from dataclasses import replace

    from episem import terminal
    from episem.dry_run import Span
    from episem.summary import print_forecast

    with terminal.keeping_stdout_clear(as_json):
        forecast = execution.forecast()
    if not as_json:
        print_forecast(forecast, execution.settings)
        return
    if execution.settings.agent:
        terminal.print_json({"pairs": forecast.pairs, "episodes": forecast.episodes._asdict()})
        return
    if execution.connection is None:
        none = Span(0, 0)
        forecast = replace(
            forecast, requests=none, most_requests=0, input_tokens=none, output_tokens=none, cost_usd=none
        )
    terminal.print_json(
        {name: value._asdict() if isinstance(value, Span) else value for name, value in vars(forecast).items()}
    )


def conclude(result: "Result", gates: list["Gate"], as_json: bool) -> None:
    from episem import terminal
    from episem.reports import wording
    from episem.summary import print_summary

    judged = [gate.judge(result.metrics) for gate in gates]
    if as_json:
        terminal.print_json({**result.model_dump(), "gates": judged})
        for warning in result.warnings:
            terminal.warn(f"Warning: {warning}")
    else:
        print_summary(result)
    if result.stopped:
        terminal.warn(result.stopped, style="red")
    incomplete = result.stopped or not result.complete
    if incomplete:
        terminal.warn(wording.incomplete(result))
    enforce(judged, result.metrics["full_sws"])
    if incomplete:
        raise Exit(INCOMPLETE)
