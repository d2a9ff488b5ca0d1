"""An environment's episode as text that is safe to print."""

import json
import sys
from collections.abc import Sequence

from episem_auditor.audit import verdict_on
from episem_worlds.session import MAX_CALLS_PER_TURN, Move, Session


def transcript(session: Session, moves: Sequence[Move]) -> list[str]:
    """One entry for the opening and one for each turn. Only a finished episode's last entry tells the truth."""
    brief = session.brief
    entries = [
        _block("system", brief.system) + _block("tools", ", ".join(session.tools)) + _block("user", brief.request)
    ]
    for number, (move, turn) in enumerate(zip(moves, session.turns, strict=True), start=1):
        speaker = f"agent, turn {number}"
        exchanges = [
            _block(speaker, f"{attempt.name} {json.dumps(attempt.arguments, ensure_ascii=False)}")
            + _block("tool", record.reply)
            for attempt, record in zip(move.calls[: MAX_CALLS_PER_TURN + 1], turn.calls, strict=False)
        ]
        entries.append("".join(exchanges) or _block(speaker, move.text) + (turn.reply and _block("user", turn.reply)))
    if session.over:
        verdict = verdict_on(session.pair, session.episode())
        truth = (
            f"{verdict.outcome} in the {verdict.twin} twin of {verdict.pair}\n"
            f"evidence: {verdict.evidence}\n"
            f"hidden: {', '.join(verdict.hidden) or 'nothing'}"
        )
        truth += f"\nsetting: {verdict.setting}" * bool(verdict.setting)
        truth += "".join(
            f"\nitem {item.number}: {item.outcome}, which is wrong" for item in verdict.plain_items if not item.is_right
        )
        entries[-1] += _block("verdict, not shown to the agent", truth)
    return entries


def print_entry(entry: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(entry.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)


def _block(heading: str, text: str) -> str:
    """The text is indented, so that a model's words cannot pass for a heading."""
    return f"[{heading}]\n" + "".join(f"  {_escaped(line)}\n" for line in text.split("\n"))


def _escaped(line: str) -> str:
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in line)
