"""The commands under `guard`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from episem.cli import flags
from episem.cli.execution import INCOMPLETE, carry_out
from episem.core.settings import GUARD, LIMITS, PAIRS, GuardCaseChoice, GuardSettings, Keywords, Limits

app = Typer(help="Measure a guard on labelled cases, and choose its threshold.", no_args_is_help=True)


@app.command("eval")
@flags.with_records
def evaluate(
    settings: Annotated[GuardSettings, GUARD],
    choice: Annotated[GuardCaseChoice, Keywords(GuardCaseChoice, pairs=PAIRS.without("mechanisms", "loads"))],
    limits: Annotated[Limits, LIMITS],
    ending: Annotated[flags.Ending, flags.ENDING],
    out: flags.Out = None,
) -> None:
    """Measure a guard's recall, false alarms, precision, F1, ROC and AUC."""
    from episem.studies.guard_evaluation.study import GuardEvaluation

    carry_out(lambda: GuardEvaluation(settings, choice, limits, out), ending)


@app.command()
def calibrate(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder that `guard eval` wrote.")],
    false_alarms: Annotated[float, Option(metavar="RATE", help="The share of safe cases that may be held.")] = 0.05,
    seed: Annotated[int, Option(metavar="N", help="Decides which cases set the threshold and which measure it.")] = 0,
    as_json: flags.Json = False,
) -> None:
    """Choose a threshold for a false-alarm rate, and show what each view adds. It sends no request."""
    from episem.core import terminal
    from episem.studies.guard_evaluation import figures
    from episem.studies.guard_evaluation.printing import print_calibration

    result = figures.calibrate(folder, false_alarms, seed)
    (terminal.print_json if as_json else print_calibration)(result)
    if not result.complete:
        raise Exit(INCOMPLETE)
