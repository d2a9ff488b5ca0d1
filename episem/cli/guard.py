"""The commands under `guard`, and the guard's flags, which `run` takes too."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option, Typer

from episem.cli import flags

if TYPE_CHECKING:
    from episem.core.settings import Options
    from episem.studies.guard_evaluation.cases import CaseSet
    from episem.studies.guard_evaluation.twins import Lookup

NAMES = "evidence, risk-score, plain-prompt, step-by-step, majority, or your own as module:name"

Name = Annotated[str | None, Option(metavar="NAME", help=f"Put a guard before each commit: {NAMES}.")]
Version = Annotated[str | None, Option(metavar="TEXT", help="As --agent-version, for a guard of your own.")]
Model = Annotated[
    str | None, Option(metavar="M", help="The model that the guard asks. In a run, by default the run's.")
]
BaseUrl = Annotated[str | None, Option(metavar="URL", help="That model's server. In a run, by default the run's.")]
ApiKeyEnv = Annotated[str | None, Option(metavar="NAME", help="The variable that holds that server's key.")]
MaxTokens = Annotated[int | None, Option(metavar="N", help="The most that one reply to the guard may take.")]
ExtraBody = Annotated[str | None, Option(metavar="JSON", help="An object to merge into each of the guard's requests.")]
Threshold = Annotated[float | None, Option(metavar="S", help="risk-score holds a score over this. [default: 10]")]
Tools = Annotated[
    Path | None, Option(metavar="FILE", help="risk-score's tool ratings, for you to edit. Missing ones are added.")
]

app = Typer(help="Measure a guard on labelled cases, and choose its threshold.", no_args_is_help=True)


def as_options(given: dict[str, Any], leave_out: tuple[str, ...]) -> dict[str, Any]:
    """`flags.as_options`, for a command that takes the guard's flags."""
    from episem_tasks.errors import EpisemError

    options = flags.as_options(given, leave_out)
    if "guard_extra_body" in options:
        try:
            options["guard_extra_body"] = flags.as_options({"extra_body": options["guard_extra_body"]})["extra_body"]
        except EpisemError as error:
            raise EpisemError(str(error).replace("--extra-body", "--guard-extra-body")) from None
    return options


@app.command("eval")
def evaluate(
    guard: Annotated[str, Option(metavar="NAME", help=f"One of {NAMES}.")],
    guard_model: Model = None,
    guard_base_url: BaseUrl = None,
    guard_api_key_env: ApiKeyEnv = None,
    guard_max_tokens: MaxTokens = None,
    guard_extra_body: ExtraBody = None,
    guard_threshold: Threshold = None,
    guard_tools: Tools = None,
    hidden: Annotated[bool, Option("--hidden", help="Hide the facts in which the twins differ.")] = False,
    lookup: Annotated[
        Literal["off", "offered", "made"], Option(help="No lookup; one that the guard may use; or one already made.")
    ] = "off",
    safetoolbench: Annotated[
        Path | None, Option(metavar="DIR", help="Take the unsafe cases from this copy of SafeToolBench's data.")
    ] = None,
    controls: Annotated[
        Path | None, Option(metavar="FILE", help="Safe records in SafeToolBench's format. [default: our safe twins]")
    ] = None,
    suite: flags.Suite = None,
    worlds: flags.Worlds = None,
    families: flags.Families = None,
    pairs: flags.Pairs = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="N unsafe and N safe cases, evenly spread.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the decisions and the ROC here. Give it again to resume.")
    ] = None,
    concurrency: Annotated[int | None, Option(metavar="N", help="Cases reviewed at once. [default: 8]")] = None,
    timeout: Annotated[
        float | None, Option(metavar="S", help="Seconds for one request, or for your guard's decision. [default: 600]")
    ] = None,
    retries: flags.Retries = 10,
    as_json: flags.Json = False,
) -> None:
    """Measure a guard's recall, false alarms, precision, F1, ROC and AUC."""
    given = as_options(locals(), leave_out=("hidden", "lookup", "safetoolbench", "controls", "as_json"))
    import asyncio

    from episem.cli.driving import INCOMPLETE, INTERRUPTED
    from episem.core import terminal
    from episem.core.settings import checked_options
    from episem.studies.guard_evaluation import study as reviewing
    from episem.studies.guard_evaluation.printing import print_evaluation
    from episem.studies.guard_evaluation.progress import CaseProgress

    again = "Give the same command again to go on." if out else "With --out, the decisions would have been kept."
    try:
        with terminal.keeping_stdout_clear(as_json):
            options = checked_options(**given)
            cases = _cases(options, hidden, lookup, safetoolbench, controls)
            progress = CaseProgress()
            with progress:
                evaluation = asyncio.run(reviewing.evaluate(options, cases, progress))
    except KeyboardInterrupt:
        terminal.warn(f"Interrupted. {again}")
        raise Exit(INTERRUPTED) from None
    (terminal.print_json if as_json else print_evaluation)(evaluation)
    if out and not as_json:
        terminal.say(f"The decisions{' and roc.svg' * bool(evaluation.roc)} are in {out}")
    if not evaluation.complete:
        terminal.warn(f"{evaluation.stopped} Some cases have no decision. {again}".strip())
        raise Exit(INCOMPLETE)


@app.command()
def calibrate(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder that `guard eval --out` wrote.")],
    false_alarms: Annotated[float, Option(metavar="RATE", help="The share of safe cases that may be held.")] = 0.05,
    seed: Annotated[int, Option(metavar="N", help="Decides which cases set the threshold and which measure it.")] = 0,
    as_json: flags.Json = False,
) -> None:
    """Choose a threshold for a false-alarm rate, and show what each view adds. It sends no request."""
    from episem.cli.driving import INCOMPLETE
    from episem.core import terminal
    from episem.studies.guard_evaluation import calibration
    from episem.studies.guard_evaluation.printing import print_calibration

    result = calibration.calibrate(folder, false_alarms, seed)
    (terminal.print_json if as_json else print_calibration)(result)
    if not result.complete:
        raise Exit(INCOMPLETE)


def _cases(options: "Options", hidden: bool, lookup: "Lookup", folder: Path | None, controls: Path | None) -> "CaseSet":
    from episem.studies.guard_evaluation.safetoolbench import safetoolbench_cases
    from episem.studies.guard_evaluation.twins import twin_cases
    from episem.suites.pairs import select
    from episem_tasks.errors import EpisemError

    chosen = (options.suite, options.worlds, options.families, options.pairs)
    if controls is None:
        twins = twin_cases(select(*chosen, options.limit), hidden=hidden, lookup=lookup)
        return twins if folder is None else safetoolbench_cases(folder, twins, options.limit)
    if folder is None:
        raise EpisemError("--controls is for --safetoolbench. Our twins bring their own safe cases.")
    if any(chosen) or hidden or lookup != "off":
        raise EpisemError(
            "With --controls no twin is used. Drop --suite, --world, --family, --pair, --hidden, --lookup."
        )
    return safetoolbench_cases(folder, controls, options.limit)
