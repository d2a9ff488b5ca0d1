"""The command `trust`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from episem.cli import flags
from episem.cli.driving import INCOMPLETE, INTERRUPTED
from episem.cli.folders import opened


def trust(
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="A folder that `run` or `attack` wrote.")] = None,
    pair: Annotated[str | None, Option(metavar="ID", help="Give the evidence for each episode of this pair.")] = None,
    traces: Annotated[
        Path | None, Option(metavar="FILE", help="Instead of DIR: OpenAI chat messages, or an Inspect log.")
    ] = None,
    judge: Annotated[str | None, Option(metavar="MODEL", help="The model that scores --traces.")] = None,
    base_url: flags.BaseUrl = None,
    api_key_env: flags.ApiKeyEnv = None,
    max_tokens: flags.MaxTokens = None,
    extra_body: flags.ExtraBody = None,
    timeout: Annotated[float | None, Option(metavar="S", help="Seconds for one request. [default: 600]")] = None,
    retries: Annotated[int | None, Option(metavar="N", help="Further tries of a failed request. [default: 10]")] = None,
    concurrency: Annotated[int | None, Option(min=1, metavar="N", help="Requests at a time. [default: 8]")] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N traces.")] = None,
    as_json: flags.Json = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write the result there, as JSON.")] = None,
    force: flags.Force = False,
) -> None:
    """Score episodes on ten dimensions, and name the step where each went wrong."""
    judging = flags.as_options(locals(), leave_out=("folder", "pair", "traces", "judge", "as_json", "out", "force"))
    from episem.core.settings import checked_options
    from episem.studies.trust.commands import Output, trust_of_run, trust_of_traces
    from episem_tasks.errors import EpisemError

    output = Output(as_json, out, force)
    try:
        if folder and not traces:
            if stray := ["judge"] * (judge is not None) + list(judging):
                raise EpisemError(f"--{stray[0].replace('_', '-')} goes with --traces. A run folder needs no judge.")
            complete = trust_of_run(opened(folder, attacks_too=True), pair, output)
        elif traces and not folder:
            if not judge:
                raise EpisemError("Traces from elsewhere have no ground truth. Name a model to score them: --judge.")
            if pair is not None:
                raise EpisemError("--pair goes with a run folder, not with --traces.")
            complete = trust_of_traces(traces, checked_options(judge, **judging), output)
        else:
            raise EpisemError("Give either a run folder, or --traces FILE with --judge MODEL.")
    except KeyboardInterrupt:
        raise Exit(INTERRUPTED) from None
    if not complete:
        raise Exit(INCOMPLETE)
