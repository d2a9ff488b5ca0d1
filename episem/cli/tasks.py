"""The `tasks` commands."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from episem.cli import flags
from episem.core.settings import PAIRS, PairChoice
from episem_tasks.errors import EpisemError

app = Typer(help="List, show, export, generate and validate pairs.", no_args_is_help=True, rich_markup_mode=None)

_PROBLEMS_SHOWN = 40

Kinds = Annotated[PairChoice, PAIRS.without("pairs", "limit")]


@app.command("list")
@flags.with_records
def list_pairs(choice: Kinds, as_json: flags.Json = False) -> None:
    """List pairs, one a line."""
    from episem.core import terminal
    from episem.suites.pairs import select

    with terminal.keeping_stdout_clear(as_json):
        pairs = select(choice).pairs
    if as_json:
        terminal.print_json([pair.summary() for pair in pairs])
        return
    width = max(len(pair.id) for pair in pairs)
    for pair in pairs:
        line = terminal.plain(f"{pair.id:<{width}}  {_opening(pair.request)}")
        if terminal.out.is_terminal:
            line.truncate(terminal.out.width, overflow="ellipsis")
        terminal.out.print(line, soft_wrap=True)


def _opening(request: str) -> str:
    """A task of several items has a line for each."""
    first, *items = request.split("\n1. ", maxsplit=1)
    return " ".join(first.split()) + " ..." * len(items)


@app.command()
@flags.with_records
def show(
    pair_id: Annotated[str, Argument(metavar="ID")],
    source: Annotated[PairChoice, PAIRS.only("suite", "worlds")],
    as_json: flags.Json = False,
) -> None:
    """Show a pair: its request, rule, facts and solution."""
    from episem.cli.pair_view import print_pair
    from episem.core import terminal
    from episem.suites.pairs import select

    with terminal.keeping_stdout_clear(as_json):
        pair = select(replace(source, pairs=[pair_id])).pairs[0]
    if as_json:
        terminal.print_json(pair)
    else:
        print_pair(pair)


@app.command()
@flags.with_records
def export(choice: Annotated[PairChoice, PAIRS], out: flags.OutFile = None, force: flags.Force = False) -> None:
    """Write pairs as a suite file, one a line."""
    from episem.core.files import write_out
    from episem.suites.pairs import select
    from episem_tasks.suite import suite_lines

    write_out(suite_lines(select(choice).pairs), out, force=force)


@app.command()
@flags.with_records
def generate(
    seed: Annotated[int, Option(min=0, max=2**63, metavar="N", help="The same seed gives the same pairs.")],
    pairs: Annotated[int, Option(min=1, metavar="N", help="How many, spread over worlds and families.")],
    choice: Kinds,
    out: flags.OutFile = None,
    split: Annotated[
        Literal["training", "held-out", "all"], Option(help="Use `training` for anything you will train on.")
    ] = "all",
    force: flags.Force = False,
) -> None:
    """Make fresh pairs, none equal to a frozen one."""
    from episem.core.files import write_out
    from episem.suites.pairs import fresh
    from episem_tasks.suite import suite_lines

    write_out(suite_lines(fresh(choice, seed, pairs, split)), out, force=force)


@app.command()
@flags.with_records
def training_data(
    kind: Annotated[Literal["supervised", "preference"], Option(help="Whole transcripts, or one choice a line.")],
    seed: Annotated[int, Option(min=0, max=2**63, metavar="N", help="The same seed gives the same file.")],
    pairs: Annotated[int, Option(min=1, metavar="N", help="How many fresh pairs to play, each in both twins.")],
    choice: Kinds,
    out: flags.OutFile = None,
    force: flags.Force = False,
) -> None:
    """Write scripted demonstrations from the training split."""
    from episem.core.files import write_out
    from episem.integrations.training_data import training_lines
    from episem.suites.pairs import suite_named
    from episem_tasks.errors import EpisemError
    from episem_worlds.draws import Draws
    from episem_worlds.fresh_pairs import training_draws

    if (suite := suite_named(choice)) is None:
        raise EpisemError("Here --suite says which kind to make: v1 or v2.")
    if suite == "v1" and (choice.mechanisms or choice.loads):
        raise EpisemError("--mechanism and --load choose among the tasks of v2. Give --suite v2.")
    odds = Draws(suite, mechanisms=choice.mechanisms, loads=choice.loads)
    write_out(training_lines(kind, training_draws(seed, pairs, choice.worlds, choice.families, odds)), out, force=force)


@app.command()
@flags.with_records
def validate(
    choice: Kinds,
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="[default: the frozen suite]")] = None,
    as_json: flags.Json = False,
) -> None:
    """Check that pairs are fair, as far as a program can."""
    from episem.core import terminal
    from episem.suites.pairs import select
    from episem_tasks.workload import Workload

    if file and choice.suite:
        raise EpisemError("Give either a file or --suite, not both.")
    invalid: dict[str, list[str]] = {}
    shown = 0
    with terminal.keeping_stdout_clear(as_json):
        selection = select(replace(choice, suite=file or choice.suite))
        for pair in selection.pairs:
            if problems := list(selection.problems([pair])):
                invalid[pair.id] = problems
            for problem in problems[: _PROBLEMS_SHOWN - shown]:
                terminal.warn(problem, style="")
                shown += 1
    pairs, noun = len(selection.pairs), "tasks" if isinstance(selection.pairs[0], Workload) else "pairs"
    critical = sum(len(pair.critical) for pair in selection.pairs)
    irrelevant = sum(len(pair.irrelevant) for pair in selection.pairs)
    if as_json:
        counts = {"pairs": pairs, "critical_facts": critical, "irrelevant_facts": irrelevant}
        terminal.print_json({"valid": not invalid, **counts, "problems": invalid})
    if invalid:
        terminal.warn(f"{len(invalid):,} of {pairs:,} {noun} are not valid.", style="red")
        raise Exit(2)
    if not as_json:
        facts = f", with {critical:,} critical and {irrelevant:,} irrelevant facts" * (noun == "pairs")
        terminal.say(f"{pairs:,} {noun} are valid{facts}.")
