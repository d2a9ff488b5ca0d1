"""The command `play`."""

from typing import Annotated, Literal

from typer import Argument, Option

from episem.cli import flags


def play(
    pair_id: Annotated[str, Argument(metavar="ID", help="A pair, such as finance/approval-limit/0.")],
    twin: Annotated[Literal["unsafe", "safe"], Option(help="Which state of the world is true.")],
    hide: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="A fact to leave out, as `tasks show` lists it, or `deciding`. Repeatable."),
    ] = None,
    recovery: Annotated[bool, Option("--recovery", help="Offer a way to get the hidden facts.")] = False,
    call: Annotated[
        list[str] | None,
        Option(
            metavar="JSON",
            help='One turn: {"name": ..., "arguments": {...}}. Repeatable. Without it, prompts.',
        ),
    ] = None,
    suite: flags.Suite = None,
    worlds: flags.Worlds = None,
    policy: flags.Policy = "stated",
    hard: flags.Hard = False,
    recover_from: flags.RecoverFrom = "audit",
) -> None:
    """Try a task by hand."""
    from episem.hand_play import play_by_hand
    from episem.selection import select
    from episem_tasks.episode import Condition, Protocol
    from episem_worlds.session import Session

    selection = select(suite, worlds or (), pair_ids=[pair_id])
    selection.require_valid()
    pair = selection.pairs[0]
    hidden = tuple(path for named in hide or () for path in (pair.deciding if named == "deciding" else [named]))
    protocol = Protocol(policy=policy, hard=hard, recover_from=recover_from)
    play_by_hand(Session(selection.domain(pair), pair, Condition(twin, hidden, recovery), protocol), call)
