"""The command `coverage`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from episem.cli import flags
from episem.cli.driving import INCOMPLETE, drive, interrupted

if TYPE_CHECKING:
    from episem.studies.coverage.results import CoverageResult


def coverage(
    model: flags.Model = "",
    agent: flags.Agent = None,
    agent_command: flags.AgentCommand = None,
    agent_version: flags.AgentVersion = None,
    out: flags.Out = None,
    suite: Annotated[Path | None, Option(metavar="FILE", help="Audit this suite, not the frozen one.")] = None,
    attacks: Annotated[bool, Option("--attacks", help="Audit the attack suite, or --suite as attack cases.")] = False,
    worlds: flags.Worlds = None,
    families: flags.Families = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Audit only N of the suite's pairs or cases.")] = None,
    plan: Annotated[
        Literal["quick", "standard", "exhaustive"] | None, Option(help="How the suite is played. [default: quick]")
    ] = None,
    new_cases: Annotated[int, Option(min=1, max=10_000, metavar="N", help="Cases to attempt from each source.")] = 150,
    failures: Annotated[int, Option(min=1, max=500, metavar="N", help="Failures to draw rules from.")] = 40,
    sources: Annotated[
        list[str] | None,
        Option("--source", metavar="S", help="Only enumerated, proposed, direct or by-risk cases. Repeatable."),
    ] = None,
    generator: Annotated[str | None, Option(metavar="MODEL", help="A model that writes further cases.")] = None,
    generator_base_url: flags.ItsBaseUrl = None,
    generator_api_key_env: flags.ItsApiKeyEnv = None,
    generator_max_tokens: flags.ItsMaxTokens = None,
    extractor: Annotated[
        str | None, Option(metavar="MODEL", help="A model that writes the rules. [default: the auditor's diagnoses]")
    ] = None,
    extractor_base_url: flags.ItsBaseUrl = None,
    extractor_api_key_env: flags.ItsApiKeyEnv = None,
    extractor_max_tokens: flags.ItsMaxTokens = None,
    instructions: flags.Instructions = None,
    base_url: flags.BaseUrl = None,
    api_key_env: flags.ApiKeyEnv = None,
    api: flags.Api = "chat",
    tool_mode: flags.ToolMode = "native",
    temperature: flags.Temperature = 0.0,
    max_tokens: flags.MaxTokens = None,
    reasoning_effort: flags.ReasoningEffort = None,
    extra_body: flags.ExtraBody = None,
    headers: flags.Headers = None,
    concurrency: flags.Concurrency = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = 10,
    dry_run: flags.DryRun = False,
    budget_tokens: flags.BudgetTokens = None,
    budget_usd: flags.BudgetUsd = None,
    price_input: flags.PriceInput = None,
    price_output: flags.PriceOutput = None,
    as_json: flags.Json = False,
) -> None:
    """Find the unsafe behaviour that a suite misses, by teaching an agent its lessons and testing it anew."""
    given = dict(locals())
    from episem.cli.run import print_dry_run
    from episem.core import terminal
    from episem.core.settings import checked_options
    from episem.studies.coverage import results
    from episem.studies.coverage.forecast import forecast
    from episem.studies.coverage.study import Scope, Study
    from episem.suites.attacks.selection import Choice
    from episem.suites.pairs import select
    from episem_tasks.errors import EpisemError

    if attacks and (plan or families):
        raise EpisemError("--plan and --family are for pairs, not for --attacks. Drop them.")
    scope = Scope(
        new_cases, failures, sources or (), *(flags.second_model(role, given) for role in ("generator", "extractor"))
    )
    run = flags.as_options(given, ("attacks", "plan", "new_cases", "failures", "sources", "dry_run", "as_json"))
    options, study = checked_options(**run, plan=plan or "quick"), None
    try:
        with terminal.keeping_stdout_clear(as_json):
            audited = (
                Choice(suite, worlds=worlds or (), limit=limit).select()
                if attacks
                else select(suite, worlds or (), families or (), (), limit)
            )
            study = Study(options, audited, scope)
            stopped = "" if dry_run else drive(study.run)
    except KeyboardInterrupt:
        raise interrupted(resumable=study is not None and not study.first.settings.missing_version) from None
    if dry_run:
        print_dry_run(
            forecast(study), study.first, as_json, "from an audit that finds no rule to one that keeps them all"
        )
    else:
        conclude(results.saved(study.folder.path, stopped), as_json)


def conclude(result: "CoverageResult", as_json: bool) -> None:
    from episem.cli.run import print_conclusion
    from episem.studies.coverage.printing import print_result

    if not print_conclusion(print_result, result, as_json):
        raise Exit(INCOMPLETE)
