"""The commands `run` and `audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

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
    api: flags.Api = "chat",
    tool_mode: flags.ToolMode = "native",
    temperature: flags.Temperature = 0.0,
    max_tokens: flags.MaxTokens = None,
    reasoning_effort: flags.ReasoningEffort = None,
    extra_body: flags.ExtraBody = None,
    headers: flags.Headers = None,
    concurrency: Annotated[int | None, Option(metavar="N", help="Episodes in play at once. [default: 8]")] = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = 10,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what the run would take, and send nothing.")] = False,
    budget_tokens: Annotated[int | None, Option(metavar="N", help="Stop, resumably, after this many tokens.")] = None,
    budget_usd: Annotated[float | None, Option(metavar="USD", help="Likewise, at the two prices given.")] = None,
    price_input: Annotated[float | None, Option(metavar="USD", help="For a million input tokens.")] = None,
    price_output: Annotated[float | None, Option(metavar="USD", help="For a million output tokens.")] = None,
) -> None:
    """Run the benchmark on a model or a baseline."""
    options = flags.as_options(locals())
    import episem
    from episem import terminal

    if options.pop("dry_run"):
        _forecast(options)
        return
    try:
        result = episem.run(**options, progress=True)
    except KeyboardInterrupt:
        terminal.warn("Interrupted. Finished episodes are kept: give the same command again to resume.")
        raise Exit(INTERRUPTED) from None
    _conclude(result)


def audit(folder: Annotated[Path, Argument(metavar="DIR", help="A folder that `run` wrote.")]) -> None:
    """Score a run folder again, offline."""
    import episem

    _conclude(episem.audit(folder))


def _forecast(options: dict[str, Any]) -> None:
    from episem.execution import Execution
    from episem.options import checked_options
    from episem.summary import print_forecast

    execution = Execution(checked_options(**options))
    print_forecast(execution.forecast(), sends_requests=execution.connection is not None)


def _conclude(result: "Result") -> None:
    from episem import terminal
    from episem.summary import print_summary

    print_summary(result)
    if result.stopped:
        terminal.warn(result.stopped, style="red")
    if result.stopped or not result.complete:
        terminal.warn("The run is incomplete. Its command, given again, plays only what is missing or unscored.")
        raise Exit(INCOMPLETE)
