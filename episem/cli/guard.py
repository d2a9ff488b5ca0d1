"""The commands under `guard`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from episem.cli import flags
from episem.cli.execution import INCOMPLETE, INTERRUPTED, carry_out, drive
from episem.core.settings import GUARD, LIMITS, PAIRS, GuardCaseChoice, GuardSettings, Keywords, Limits
from episem_tasks.errors import EpisemError

app = Typer(help="Put a guard in front of your MCP server, or measure a guard on labelled cases.", no_args_is_help=True)


@app.command()
def serve(
    file: Annotated[Path, Argument(metavar="FILE", help="Your server, and the rules on its actions.")],
    shadow: Annotated[bool, Option("--shadow", help="Log what would be held, and hold nothing.")] = False,
    http: Annotated[bool, Option("--http", help="Serve on loopback, print the address, and not use stdio.")] = False,
    port: Annotated[int | None, Option(min=0, max=65535, metavar="N", help="Implies --http. [default: any]")] = None,
    token_env: Annotated[
        str | None, Option(metavar="NAME", help="Over HTTP, the variable with a token to demand.")
    ] = None,
    log: Annotated[
        Path | None, Option(metavar="FILE", help="Add each decision to it. [default: standard error]")
    ] = None,
) -> None:
    """Stand in front of your MCP server, and hold each action that its replies do not justify."""
    import os

    from episem.core import extras

    extras.require("mcp", "`episem guard serve`")
    from episem.integrations.proxy import serving

    is_http = http or port is not None
    if token_env and not (is_http and os.environ.get(token_env)):
        raise EpisemError(f"--token-env needs --http, and the variable {token_env} to be set.")
    proxy, token = serving.proxy_for(file, log, Limits().timeout, shadow=shadow), os.environ.get(token_env or "")
    try:
        problem = drive(
            lambda _: serving.on_http(proxy, port or 0, token) if is_http else serving.on_stdio(proxy),
            show_progress=False,
        )
    except KeyboardInterrupt:
        raise Exit(INTERRUPTED) from None
    if problem:
        raise Exit(INCOMPLETE)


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
