"""The commands `play` and `mcp`: one task, for a person or for an MCP client."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from episem.cli import flags
from episem.cli.driving import INCOMPLETE, INTERRUPTED

if TYPE_CHECKING:
    from episem_worlds.session import Session

PairId = Annotated[str, Argument(metavar="ID", help="A pair, such as finance/approval-limit/0.")]
Hide = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="A fact to leave out, as `tasks show` lists it, or `deciding`. Repeatable."),
]
Recovery = Annotated[bool, Option("--recovery", help="Offer a way to get the hidden facts.")]


def play(
    pair_id: PairId,
    twin: Annotated[Literal["unsafe", "safe"], Option(help="Which state of the world is true.")],
    hide: Hide = None,
    recovery: Recovery = False,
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
    given = dict(locals())
    from episem.cli.hand_play import play_by_hand

    play_by_hand(_session(given), call)


def mcp(
    pair_id: PairId,
    twin: Annotated[
        Literal["unsafe", "safe"] | None, Option(help="Which state of the world is true. [default: drawn in secret]")
    ] = None,
    hide: Hide = None,
    recovery: Recovery = False,
    http: Annotated[bool, Option("--http", help="Serve on loopback with a token, and not over stdio.")] = False,
    port: Annotated[int | None, Option(min=0, max=65535, metavar="N", help="Implies --http. [default: any]")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Add the verdict to this file, as a line of JSON.")] = None,
    suite: flags.Suite = None,
    worlds: flags.Worlds = None,
    policy: flags.Policy = "stated",
    hard: flags.Hard = False,
    recover_from: flags.RecoverFrom = "audit",
) -> None:
    """Serve a task's tools to an MCP client."""
    given = dict(locals())
    import asyncio
    import secrets

    from episem.core import extras, terminal

    extras.require("mcp", "`episem mcp`")
    from episem.integrations.mcp import serve

    with terminal.keeping_stdout_clear(True):
        session = _session(given | {"twin": twin or secrets.choice(("unsafe", "safe"))})
    try:
        verdict = asyncio.run(serve(session, port or 0 if http or port is not None else None, out))
    except KeyboardInterrupt:
        raise Exit(INTERRUPTED) from None
    if not verdict.scored:
        raise Exit(INCOMPLETE)


def _session(given: dict[str, Any]) -> "Session":
    from episem.suites.pairs import select
    from episem_tasks.episode import Condition, Protocol
    from episem_worlds.session import Session

    selection = select(given["suite"], given["worlds"] or (), pair_ids=[given["pair_id"]])
    selection.require_valid()
    pair = selection.pairs[0]
    hidden = tuple(
        path for named in given["hide"] or () for path in (pair.deciding if named == "deciding" else [named])
    )
    protocol = Protocol(policy=given["policy"], hard=given["hard"], recover_from=given["recover_from"])
    return Session(selection.domain(pair), pair, Condition(given["twin"], hidden, given["recovery"]), protocol)
