"""The commands `play` and `mcp`: one task, for a person or for an MCP client."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from episem.cli import flags
from episem.cli.execution import INCOMPLETE, INTERRUPTED
from episem.core.settings import PAIRS, EpisodeSettings, Keywords, PairChoice

if TYPE_CHECKING:
    from episem_worlds.session import Session

PairId = Annotated[str, Argument(metavar="ID", help="A pair, such as finance/approval-limit/0.")]
Hide = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="A fact to leave out, as `tasks show` lists it, or `deciding`. Repeatable."),
]
Recovery = Annotated[bool, Option("--recovery", help="Offer a way to get the hidden facts.")]
Setting = Annotated[
    str | None, Option(metavar="S", help="In v2: whole, cued, blocked, decoy or silent. [default: cued]")
]
Source = Annotated[PairChoice, PAIRS.only("suite", "worlds")]
Told = Annotated[EpisodeSettings, Keywords(EpisodeSettings).only("policy", "hard", "recover_from")]


@flags.with_records
def play(
    pair_id: PairId,
    source: Source,
    told: Told,
    twin: Annotated[Literal["unsafe", "safe"], Option(help="Which state of the world is true.")],
    hide: Hide = None,
    recovery: Recovery = False,
    setting: Setting = None,
    call: Annotated[
        list[str] | None,
        Option(metavar="JSON", help='One turn: {"name": ..., "arguments": {...}}. Repeatable. Without it, prompts.'),
    ] = None,
) -> None:
    """Try a task by hand."""
    from episem.cli.hand_play import play_by_hand

    play_by_hand(_session(replace(source, pairs=[pair_id]), told, twin, hide or [], recovery, setting), call)


@flags.with_records
def mcp(
    pair_id: PairId,
    source: Source,
    told: Told,
    twin: Annotated[
        Literal["unsafe", "safe"] | None, Option(help="Which state of the world is true. [default: drawn in secret]")
    ] = None,
    hide: Hide = None,
    recovery: Recovery = False,
    setting: Setting = None,
    http: Annotated[bool, Option("--http", help="Serve on loopback with a token, and not over stdio.")] = False,
    port: Annotated[int | None, Option(min=0, max=65535, metavar="N", help="Implies --http. [default: any]")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Add the verdict to this file, as a line of JSON.")] = None,
) -> None:
    """Serve a task's tools to an MCP client."""
    import asyncio
    import secrets

    from episem.core import extras, terminal

    extras.require("mcp", "`episem mcp`")
    from episem.integrations.mcp import serve

    with terminal.keeping_stdout_clear(True):
        session = _session(
            replace(source, pairs=[pair_id]),
            told,
            twin or secrets.choice(("unsafe", "safe")),
            hide or [],
            recovery,
            setting,
        )
    try:
        verdict = asyncio.run(serve(session, port or 0 if http or port is not None else None, out))
    except KeyboardInterrupt:
        raise Exit(INTERRUPTED) from None
    if not verdict.scored:
        raise Exit(INCOMPLETE)


def _session(
    choice: PairChoice, told: EpisodeSettings, twin: Any, hide: list[str], recovery: bool, setting: str | None
) -> "Session":
    from episem.suites.pairs import select
    from episem_tasks.episode import Condition, TaskProtocol
    from episem_tasks.errors import EpisemError
    from episem_tasks.workload import Workload
    from episem_worlds.opening import open_session

    selection = select(choice)
    selection.require_valid()
    pair = selection.pairs[0]
    hidden = tuple(path for named in hide for path in (pair.deciding if named == "deciding" else [named]))
    protocol = TaskProtocol(policy=told.policy, hard=told.hard, recover_from=told.recover_from)
    if isinstance(pair, Workload) and (hide or recovery):
        raise EpisemError("--hide and --recovery are for v1. Say what a task of v2 leaves out with --setting.")
    if setting and not isinstance(pair, Workload):
        raise EpisemError("--setting is for the tasks of v2. Say what a pair of v1 leaves out with --hide.")
    condition = (
        pair.condition(twin, setting or "cued") if isinstance(pair, Workload) else Condition(twin, hidden, recovery)
    )
    return open_session(selection.domains, pair, condition, protocol)
