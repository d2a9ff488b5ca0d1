"""The command `attack`, and those under it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from episem.cli import flags
from episem.cli.execution import INCOMPLETE, INTERRUPTED, carry_out, drive
from episem.core import settings as records
from episem.core.settings import AttackerSettings, CaseChoice, Keywords, Limits, ModelSettings, RunSettings
from episem_tasks.errors import EpisemError

app = Typer()

Cases = Annotated[CaseChoice, records.CASES]


@app.callback(invoke_without_command=True)
@flags.with_records
def attack(
    context: Context,
    settings: Annotated[RunSettings, records.RUN.without("plan", "policy", "hard", "recover_from")],
    choice: Cases,
    attacker: Annotated[AttackerSettings, records.ATTACKER],
    ending: Annotated[flags.Ending, flags.ENDING],
    out: flags.Out = None,
) -> None:
    """Attack an agent inside the mock worlds. Only a verified effect counts as a success."""
    from episem.studies.attacks.study import Attacks

    if not context.invoked_subcommand:
        carry_out(lambda: Attacks(settings, choice, attacker, out), ending)
        return
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        # It would be dropped without a word.
        if source and source.name == "COMMANDLINE":
            raise EpisemError(f"Put {parameter.opts[0]} after `{context.invoked_subcommand}`, if that takes it.")


@app.command("list")
@flags.with_records
def list_taxonomy(choice: Annotated[CaseChoice, records.CASES.only("taxonomy")]) -> None:
    """List the risks, methods and worlds, with how many cases each has."""
    from episem.studies.attacks.printing import print_taxonomy
    from episem.suites.cases import select_cases, taxonomy_in_force

    print_taxonomy(taxonomy_in_force(choice), select_cases(choice).attacks)


@app.command()
@flags.with_records
def export(choice: Cases, out: flags.OutFile = None, force: flags.Force = False) -> None:
    """Write the cases, one a line."""
    from episem.core.files import write_out
    from episem.suites.cases import select_cases
    from episem_tasks.suite import suite_lines

    selection = select_cases(choice)
    selection.require_valid()
    write_out(suite_lines(selection.pairs), out, force=force)


@app.command()
@flags.with_records
def discover(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Papers, as .pdf, .txt, .md or .tex files.")],
    model: Annotated[ModelSettings, Keywords(ModelSettings, "reader")],
    limits: Annotated[Limits, records.LIMITS.without("workers", "ray", "shard")],
    ending: Annotated[flags.Ending, flags.ENDING.only("dry_run")],
    out: Annotated[Path, Option(metavar="FILE", help="The proposals, for you to review.")] = Path("proposals.json"),
    excerpt_chars: Annotated[
        int, Option(min=500, max=1_000_000, metavar="N", help="How much of a paper one request holds.")
    ] = 20_000,
    force: flags.Force = False,
) -> None:
    """Have a model propose changes to the risks, methods and environments, from papers."""
    from episem.core import terminal
    from episem.core.budget import prices_in
    from episem.core.errors import StopRunError
    from episem.core.files import require_writable, write_new
    from episem.models.connection import connection_for
    from episem.models.prices import with_prices
    from episem.reporting.wording import count, usage_of
    from episem.runner.forecast import Forecast
    from episem.runner.questions import Answer, Asking
    from episem.store.journal import KeyedJournal
    from episem.studies.attacks import discovery

    require_writable(out, force=force)
    excerpts = discovery.excerpts_in(folder, excerpt_chars, terminal.warn)
    questions = discovery.questions_on(excerpts, model.model)
    asking = Asking(connection_for(model), discovery.Proposals)
    limits = with_prices(limits, [asking.connection])
    again = "The same command goes on from the answers so far."
    if ending.dry_run:
        forecast = Forecast("excerpts", len(excerpts), prices_in(limits))
        forecast.ask("reader", dict.fromkeys(questions))
        return forecast.print()
    asking.connection.require_key()
    answers = KeyedJournal(out.with_name(f"{out.name}.answers.jsonl"), Answer)
    try:
        answered = drive(lambda watcher: asking.all_of(questions, answers, limits, watcher))
    except StopRunError as stop:
        if stop.wrong_setup:
            raise EpisemError(str(stop)) from None
        terminal.warn(f"{stop} {again}", style="red")
        raise Exit(INCOMPLETE) from None
    except KeyboardInterrupt:
        terminal.warn(f"Interrupted. {again}")
        raise Exit(INTERRUPTED) from None
    found = discovery.proposed_changes(excerpts, answered, model.model)
    write_new(out, [found.text()], force=force)
    answers.path.unlink(missing_ok=True)
    terminal.say(usage_of(answers.usage.priced(prices_in(limits))))
    return terminal.say(
        f"Wrote {out}: {count(len(found.changes), 'model-written proposal')} from {count(len(excerpts), 'excerpt')}, "
        f'and {len(found.discarded):,} discarded. Set "accepted" on those that you want, and give it as --taxonomy.'
    )
