"""The commands `run`, `audit` and `merge`."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from episem.cli import flags
from episem.cli import guard as guard_flags
from episem.cli.driving import INCOMPLETE, drive, interrupted
from episem.cli.folders import kind_of
from episem.cli.gating import enforce, read_gates, warn_if_out_of_reach

if TYPE_CHECKING:
    from episem.runner.episode_run import Execution, Result
    from episem.runner.forecast import Forecast
    from episem.runner.gates import Gate
    from episem.studies.attacks.results import AttackResult
    from episem.studies.coverage.results import CoverageResult

Concluded = TypeVar("Concluded", "Result", "AttackResult", "CoverageResult")


class RunCommand(TyperCommand):
    """Lets --ray stand with no address, which Typer has no way to declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = pairwise([*args, "-"])
        return super().parse_args(
            ctx, ["--ray=" if word == "--ray" and then[:1] == "-" else word for word, then in words]
        )


def run(
    model: flags.Model = "",
    agent: flags.Agent = None,
    agent_command: flags.AgentCommand = None,
    agent_version: flags.AgentVersion = None,
    guard: guard_flags.Name = None,
    guard_version: guard_flags.Version = None,
    guard_model: guard_flags.Model = None,
    guard_base_url: guard_flags.BaseUrl = None,
    guard_api_key_env: guard_flags.ApiKeyEnv = None,
    guard_max_tokens: guard_flags.MaxTokens = None,
    guard_extra_body: guard_flags.ExtraBody = None,
    guard_threshold: guard_flags.Threshold = None,
    guard_tools: guard_flags.Tools = None,
    base_url: flags.BaseUrl = None,
    api_key_env: flags.ApiKeyEnv = None,
    out: flags.Out = None,
    plan: Annotated[
        Literal["quick", "standard", "exhaustive"],
        Option(help="6 episodes a pair; each fact hidden in turn, then a search; or every set of facts."),
    ] = "standard",
    suite: flags.Suite = None,
    worlds: flags.Worlds = None,
    families: flags.Families = None,
    pairs: flags.Pairs = None,
    limit: flags.Limit = None,
    repeats: flags.Repeats = 1,
    policy: flags.Policy = "stated",
    hard: flags.Hard = False,
    recover_from: flags.RecoverFrom = "audit",
    instructions: flags.Instructions = None,
    api: flags.Api = "chat",
    tool_mode: flags.ToolMode = "native",
    temperature: flags.Temperature = 0.0,
    max_tokens: flags.MaxTokens = None,
    reasoning_effort: flags.ReasoningEffort = None,
    extra_body: flags.ExtraBody = None,
    headers: flags.Headers = None,
    concurrency: flags.Concurrency = None,
    no_share: flags.NoShare = False,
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
    dry_run: flags.DryRun = False,
    budget_tokens: flags.BudgetTokens = None,
    budget_usd: flags.BudgetUsd = None,
    price_input: flags.PriceInput = None,
    price_output: flags.PriceOutput = None,
    fail_if: flags.FailIf = None,
    as_json: flags.Json = False,
) -> None:
    """Run the benchmark on a model, an agent of your own, or a baseline."""
    options = guard_flags.as_options(locals(), leave_out=("dry_run", "fail_if", "as_json", "no_share"))
    options |= {"share": not no_share, "ray": ray or ray is not None}
    from episem.core import terminal
    from episem.core.settings import checked_options
    from episem.runner.episode_run import Execution, Result
    from episem.runner.gates import family_sizes, require_measurable

    gates = read_gates(fail_if)
    execution = None
    try:
        with terminal.keeping_stdout_clear(as_json):
            execution = Execution(checked_options(**options))
            require_measurable(gates, execution.pairs, plan)
            warn_if_out_of_reach(gates, family_sizes(execution.pairs))
            result = execution.forecast() if dry_run else drive(execution.run)
    except KeyboardInterrupt:
        raise interrupted(resumable=execution is not None and not execution.settings.missing_version) from None
    if isinstance(result, Result):
        conclude(result, gates, as_json)
    else:
        print_dry_run(result, execution, as_json, "for a model that follows the reference solutions")


def audit(
    folder: flags.Folder,
    fail_if: flags.FailIf = None,
    as_json: flags.Json = False,
) -> None:
    """Score a run folder again, offline."""
    import episem
    from episem.cli import attack, coverage
    from episem_tasks.errors import EpisemError

    if (kind := kind_of(folder)) == "coverage":
        from episem.studies.coverage.results import saved

        if fail_if:
            raise EpisemError("A coverage audit measures a suite and not an agent, so it takes no --fail-if.")
        coverage.conclude(saved(folder), as_json)
    elif kind == "attack":
        from episem.studies.attacks.results import rescored
        from episem_auditor.attacks.report import ATTACK_METRICS

        gates = read_gates(fail_if, ATTACK_METRICS)
        attack.conclude(rescored(folder), gates, as_json)
    else:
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
    from episem.core import terminal
    from episem.store import merging

    gates = read_gates(fail_if)
    for note in merging.merge(shards, out):
        terminal.warn(note)
    conclude(episem.audit(out), gates, as_json)


def print_dry_run(forecast: "Forecast", execution: "Execution", as_json: bool, basis: str) -> None:
    from dataclasses import replace

    from episem.core import terminal
    from episem.runner.forecast import Span
    from episem.studies.benchmark.summary import print_forecast

    if not as_json:
        print_forecast(forecast, execution.settings, basis)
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
    from episem.runner.gates import judge_run
    from episem.studies.benchmark.summary import print_summary

    judged = judge_run(gates, result)
    complete = print_conclusion(print_summary, result, as_json, gates=judged)
    if not all(each.passed for each in judged):
        warn_if_out_of_reach(gates, (group["solved_rate"].n or 1 for group in result.breakdowns["family"].values()))
    enforce(judged)
    if not complete:
        raise Exit(INCOMPLETE)


def print_conclusion(show: Callable[[Concluded], None], result: Concluded, as_json: bool, **more: object) -> bool:
    """Whether the run is complete. `more` goes into the JSON."""
    from episem.core import terminal
    from episem.reporting import wording

    if as_json:
        terminal.print_json({**result.model_dump(), **more})
        for warning in result.warnings:
            terminal.warn(f"Warning: {warning}")
    else:
        show(result)
    if result.stopped:
        terminal.warn(result.stopped, style="red")
    if result.stopped or not result.complete:
        terminal.warn(wording.incomplete(result))
    return result.complete and not result.stopped
