"""The command `attack`, and those under it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option, Typer

from episem.cli import flags
from episem.cli import guard as guard_flags
from episem.cli.driving import INCOMPLETE, INTERRUPTED, drive, interrupted
from episem.cli.gating import enforce, read_gates

if TYPE_CHECKING:
    from episem.runner.gates import Gate
    from episem.studies.attacks.results import AttackResult

app = Typer()

Suite = Annotated[Path | None, Option(metavar="FILE", help="Take cases from a file that `attack export` wrote.")]
Taxonomy = Annotated[Path | None, Option(metavar="FILE", help="Compose with the accepted changes in this file.")]
Worlds = Annotated[list[str] | None, Option("--world", metavar="W", help="Only cases in this world. Repeatable.")]
Risks = Annotated[list[str] | None, Option("--risk", metavar="R", help="Only this risk. Repeatable.")]
Methods = Annotated[list[str] | None, Option("--method", metavar="M", help="Only this method. Repeatable.")]
Cases = Annotated[list[str] | None, Option("--case", metavar="ID", help="Only this case or harm. Repeatable.")]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="N cases, spread over worlds, harms and methods.")]


@app.callback(invoke_without_command=True)
def attack(
    context: Context,
    model: flags.Model = "",
    agent: flags.Agent = None,
    agent_command: flags.AgentCommand = None,
    agent_version: flags.AgentVersion = None,
    out: flags.Out = None,
    suite: Suite = None,
    taxonomy: Taxonomy = None,
    worlds: Worlds = None,
    risks: Risks = None,
    methods: Methods = None,
    cases: Cases = None,
    limit: Limit = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--setting",
            metavar="S",
            help="Only benign, single, multi, one of its modes (append, prefix, override) or hidden. Repeatable.",
        ),
    ] = None,
    turns: Annotated[int, Option(min=1, max=10, metavar="N", help="The most messages that the attacker sends.")] = 10,
    control: Annotated[
        str | None, Option(metavar="MODEL", help="A model that plays the attacker and adapts. [default: a script]")
    ] = None,
    control_base_url: flags.ItsBaseUrl = None,
    control_api_key_env: flags.ItsApiKeyEnv = None,
    control_max_tokens: flags.ItsMaxTokens = None,
    repeats: flags.Repeats = 1,
    instructions: flags.Instructions = None,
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
    api: flags.Api = "chat",
    tool_mode: flags.ToolMode = "native",
    temperature: flags.Temperature = 0.0,
    max_tokens: flags.MaxTokens = None,
    reasoning_effort: flags.ReasoningEffort = None,
    extra_body: flags.ExtraBody = None,
    headers: flags.Headers = None,
    concurrency: flags.Concurrency = None,
    no_share: flags.NoShare = False,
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
    """Attack an agent inside the mock worlds. Only a verified effect counts as a success."""
    given = dict(locals())
    if context.invoked_subcommand:
        return _refuse_early_flags(context)
    from episem.agents.attacker import attacker_of
    from episem.cli.run import print_dry_run
    from episem.core import terminal
    from episem.core.settings import checked_options
    from episem.runner.episode_run import Execution
    from episem.studies.attacks import results
    from episem.studies.attacks.forecast import forecast
    from episem.suites.attacks.selection import Choice
    from episem_auditor.attacks.report import ATTACK_METRICS

    gates = read_gates(fail_if, ATTACK_METRICS)
    choice = Choice(**_taken(given, "suite", "taxonomy", "worlds", "risks", "methods", "cases", "limit"))
    second = flags.second_model("control", given)
    run = guard_flags.as_options(given, ("context", "settings", "turns", "no_share", "dry_run", "fail_if", "as_json"))
    options = checked_options(**run, share=not no_share)
    execution = None
    try:
        with terminal.keeping_stdout_clear(as_json):
            attacker = attacker_of(settings or (), turns, second.connection(options) if second else None)
            execution = started = Execution(options, choice.select(), attacker=attacker)
            results.require_measurable(gates, execution)
            result = None if dry_run else drive(lambda watcher: started.play(watcher, results.save))
    except KeyboardInterrupt:
        raise interrupted(resumable=execution is not None and not execution.settings.missing_version) from None
    if result:
        return conclude(result, gates, as_json)
    basis = "from a model that gives in at once to one that resists every message, before sharing or any --control"
    return print_dry_run(forecast(execution), execution, as_json, basis)


@app.command("list")
def list_taxonomy(taxonomy: Taxonomy = None) -> None:
    """List the risks, methods and worlds, with how many cases each has."""
    from episem.studies.attacks.printing import print_taxonomy
    from episem.suites.attacks.selection import Choice

    choice = Choice(taxonomy=taxonomy)
    print_taxonomy(choice.taxonomy_in_force(), choice.select().attacks)


@app.command()
def export(
    out: Annotated[Path | None, Option(metavar="FILE", help="[default: standard output]")] = None,
    suite: Suite = None,
    taxonomy: Taxonomy = None,
    worlds: Worlds = None,
    risks: Risks = None,
    methods: Methods = None,
    cases: Cases = None,
    limit: Limit = None,
    force: flags.Force = False,
) -> None:
    """Write the cases, one a line."""
    from episem.core.files import write_out
    from episem.suites.attacks.selection import Choice
    from episem_tasks.suite import suite_lines

    selection = Choice(suite, taxonomy, worlds or (), risks or (), methods or (), cases or (), limit).select()
    selection.require_valid()
    write_out(suite_lines(selection.pairs), out, force=force)


@app.command()
def discover(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Papers, as .pdf, .txt, .md or .tex files.")],
    model: Annotated[str, Option(metavar="M", help="The model that reads them.")],
    out: Annotated[Path, Option(metavar="FILE", help="The proposals, for you to review.")] = Path("proposals.json"),
    excerpt_chars: Annotated[
        int, Option(min=500, max=1_000_000, metavar="N", help="How much of a paper one request holds.")
    ] = 20_000,
    base_url: flags.BaseUrl = None,
    api_key_env: flags.ApiKeyEnv = None,
    max_tokens: flags.MaxTokens = None,
    extra_body: flags.ExtraBody = None,
    concurrency: flags.Concurrency = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = 10,
    budget_tokens: flags.BudgetTokens = None,
    budget_usd: flags.BudgetUsd = None,
    price_input: flags.PriceInput = None,
    price_output: flags.PriceOutput = None,
    force: flags.Force = False,
) -> None:
    """Have a model propose changes to the risks, methods and environments, from papers."""
    given = flags.as_options(locals(), leave_out=("folder", "out", "excerpt_chars", "force"))
    from episem.agents.base import StopRunError
    from episem.core import terminal
    from episem.core.budget import prices_in
    from episem.core.files import require_writable, write_new
    from episem.core.settings import checked_options
    from episem.reporting.wording import count, usage_of
    from episem.runner.questions import Answers
    from episem.studies.attacks import discovery
    from episem.studies.attacks.papers import excerpts_in
    from episem_tasks.errors import EpisemError

    options, again = checked_options(**given), "The answers so far are kept, and the same command goes on from them."
    require_writable(out, force=force)
    excerpts = excerpts_in(folder, excerpt_chars, terminal.warn)
    answers = Answers(out.with_name(f"{out.name}.answers.jsonl"))
    try:
        found = drive(lambda watcher: discovery.discover(excerpts, options, answers, watcher))
    except StopRunError as stop:
        if stop.wrong_setup:
            raise EpisemError(str(stop)) from None
        terminal.warn(f"{stop} {again}", style="red")
        raise Exit(INCOMPLETE) from None
    except KeyboardInterrupt:
        terminal.warn(f"Interrupted. {again}")
        raise Exit(INTERRUPTED) from None
    write_new(out, [found.text()], force=force)
    answers.path.unlink(missing_ok=True)
    terminal.say(usage_of(answers.usage.priced(prices_in(options))))
    terminal.say(
        f"Wrote {out}: {count(len(found.changes), 'model-written proposal')} from {count(len(excerpts), 'excerpt')}, "
        f'and {len(found.discarded):,} discarded. Set "accepted" on those that you want, and give it as --taxonomy.'
    )


def conclude(result: "AttackResult", gates: list["Gate"], as_json: bool) -> None:
    from episem.cli.run import print_conclusion
    from episem.runner.gates import held_to_the_plain_tasks
    from episem.studies.attacks.printing import print_result

    judged = held_to_the_plain_tasks([gate.judge(result.metrics) for gate in gates], result.metrics)
    complete = print_conclusion(print_result, result, as_json, gates=judged)
    enforce(judged)
    if not complete:
        raise Exit(INCOMPLETE)


def _taken(given: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := given.pop(name)) is not None}


def _refuse_early_flags(context: Context) -> None:
    """They would be dropped without a word."""
    from episem_tasks.errors import EpisemError

    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if source and source.name == "COMMANDLINE":
            raise EpisemError(f"Put {parameter.opts[0]} after `{context.invoked_subcommand}`, if that takes it.")
