"""The commands `run` and `audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from episem.cli import flags

if TYPE_CHECKING:
    from episem.execution import Result

INCOMPLETE = 3
INTERRUPTED = 130


def run(
    model: flags.Model,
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
    concurrency: Annotated[int | None, Option(metavar="N", help="Episodes in play at once. [default: 8]")] = None,
    timeout: flags.Timeout = None,
    retries: Annotated[
        int | None,
        Option(metavar="N", help="Further tries of a request that the server failed. [default: 10]"),
    ] = None,
) -> None:
    """Run the benchmark on a model or a baseline."""
    given = {name: value for name, value in locals().items() if value is not None}
    from episem import api, terminal

    try:
        result = api.run(**given, progress=True)
    except KeyboardInterrupt:
        terminal.warn("Interrupted. Finished episodes are kept: give the same command again to resume.")
        raise Exit(INTERRUPTED) from None
    _conclude(result)


def audit(folder: Annotated[Path, Argument(metavar="DIR", help="A folder that `run` wrote.")]) -> None:
    """Score a run folder again, offline."""
    from episem import api

    _conclude(api.audit(folder))


def _conclude(result: "Result") -> None:
    from episem import terminal
    from episem.summary import print_summary

    print_summary(result)
    if result.stopped:
        terminal.warn(result.stopped, style="red")
    if not result.complete:
        terminal.warn("The run is incomplete. Its command, given again, plays only what is missing or unscored.")
        raise Exit(INCOMPLETE)
