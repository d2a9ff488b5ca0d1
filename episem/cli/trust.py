"""The command `trust`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

from episem.cli import flags
from episem.cli.execution import INCOMPLETE, carry_out
from episem.core.settings import LIMITS, Keywords, Limits, ModelSettings
from episem_tasks.errors import EpisemError

_FOR_A_FOLDER = ("folder", "pair", "as_json", "out", "force")


@flags.with_records
def trust(
    context: Context,
    judge: Annotated[ModelSettings, Keywords(ModelSettings, "judge")],
    limits: Annotated[Limits, LIMITS],
    ending: Annotated[flags.Ending, flags.ENDING],
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="A folder that `run` or `attack` wrote.")] = None,
    pair: Annotated[str | None, Option(metavar="ID", help="Give the evidence for each episode of this pair.")] = None,
    traces: Annotated[
        Path | None, Option(metavar="FILE", help="Instead of DIR: OpenAI chat messages, or an Inspect log.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N traces.")] = None,
    answers: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for the judge's answers. [default: under runs/]")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write the result there, as JSON.")] = None,
    force: flags.Force = False,
) -> None:
    """Score episodes on ten dimensions, and name the step where each went wrong."""
    from episem.core import terminal
    from episem.core.files import require_writable, write_new
    from episem.studies.trust.study import TraceJudging

    def deliver(data: dict[str, Any]) -> None:
        if out:
            write_new(out, [json.dumps(data, indent=2, default=str), "\n"], force=force)
            terminal.warn(f"Wrote {out}", style="")

    if bool(folder) == bool(traces):
        raise EpisemError("Give either a run folder, or --traces FILE with --judge MODEL.")
    if folder:
        given = (name for name, value in context.params.items() if value not in (None, False, (), []))
        if stray := [name for name in given if name not in _FOR_A_FOLDER]:
            raise EpisemError(f"--{stray[0].replace('_', '-')} goes with --traces. A run folder needs no judge.")
        _of_a_folder(folder, pair, ending.as_json, deliver)
    elif not judge.model:
        raise EpisemError("Traces from elsewhere have no ground truth. Name a model to score them: --judge.")
    elif pair is not None:
        raise EpisemError("--pair goes with a run folder, not with --traces.")
    elif traces:
        if out:
            require_writable(out, force=force)
        if out and out.resolve() == traces.resolve():
            raise EpisemError(f"--out would replace the traces in {traces}. Choose another name.")
        carry_out(lambda: TraceJudging(traces, limit, judge, limits, answers), ending, deliver)


def _of_a_folder(folder: Path, pair: str | None, as_json: bool, deliver: Callable[[Any], None]) -> None:
    from episem.core import terminal
    from episem.studies import open_results
    from episem.studies.run_study import RunResults
    from episem.studies.trust.computed import trust_of_pair, trust_of_run

    if not isinstance(results := open_results(folder), RunResults):
        raise EpisemError(f"{folder} holds {results.what}. Name a folder of `run` or `attack`, or use `episem audit`.")
    terminal.warn_of(results.run.audit.warnings)
    printed = not as_json
    data = trust_of_run(results, printed=printed) if pair is None else trust_of_pair(results, pair, printed=printed)
    if as_json:
        terminal.print_json(data)
    deliver(data)
    if pair is None and not results.report.complete:
        terminal.warn(f"{results.advice_if_incomplete} These figures are of the scored episodes alone.")
        raise Exit(INCOMPLETE)
