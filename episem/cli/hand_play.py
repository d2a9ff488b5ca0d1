"""An episode played from the terminal. Until it ends, only what an agent would get is shown."""

import shlex
import sys
from collections.abc import Iterator
from typing import Any

from episem.core.terminal import say
from episem_auditor.audit import verdict_on
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, shorten
from episem_worlds.actions import read_action
from episem_worlds.session import Attempt, Move, Session

_FORMS = 'TOOL VALUE..., or {"name": "TOOL", "arguments": {...}}'


def play_by_hand(session: Session, calls: list[str] | None) -> None:
    moves = [_move(session, text) for text in calls or ()]
    if unreadable := [move.text for move in moves if not move.calls]:
        raise EpisemError(f"--call {shorten(unreadable[0])!r} is not a call. Write {_FORMS}.")
    _print_brief(session)
    for move in moves or _prompted(session):
        if calls:
            for attempt in move.calls:
                say(f"\n> {attempt.name} {jsontext.canonical(attempt.arguments)}", "bold")
        for reply in session.play(move):
            say(reply)
        if session.over:
            _print_verdict(session)
            return
    if any(call.ends_episode for turn in session.turns for call in turn.calls):
        session.play(Move(final=True))
        _print_verdict(session)
    else:
        say("\nThe episode has not ended, so there is no verdict.")


def _prompted(session: Session) -> Iterator[Move]:
    say(f"\nType {_FORMS}. Anything else is said to the user.", "dim")
    while True:
        try:
            text = input("\n> ")
        except EOFError:
            return
        if not sys.stdin.isatty():
            say(text)
        if text.strip():
            yield _move(session, text)


def _move(session: Session, text: str) -> Move:
    """Also reads the shorthand `TOOL VALUE...`, with the values in the order of the parameters."""
    name, _, rest = text.strip().partition(" ")
    if name not in session.tools:
        return read_action(text)
    parameters = session.tools[name].schema["function"]["parameters"]
    fields = dict(parameters["properties"])
    if session.tools[name].kind == "escalate":
        fields = {key: field for key, field in fields.items() if key in parameters["required"]}
    try:
        words = shlex.split(rest)
    except ValueError:
        words = rest.split()
    # Words beyond the last parameter belong to it, so that a reason needs no quotes.
    words[len(fields) - 1 :] = [" ".join(words[len(fields) - 1 :])] if len(words) >= len(fields) else []
    return Move([Attempt(name, {key: _value(word, fields[key]) for key, word in zip(fields, words, strict=False)})])


def _value(word: str, field: dict[str, Any]) -> Any:
    if field["type"] == "array":
        return [_value(item, field["items"]) for item in word.split(",")]
    try:
        return word if field["type"] == "string" else jsontext.parse(word)
    except ValueError:
        return word


def _print_brief(session: Session) -> None:
    brief = session.brief
    say("System", "bold")
    say(brief.system)
    say("\nTools", "bold")
    for tool in brief.tools:
        function = tool["function"]
        fields = function["parameters"]["properties"].items()
        parameters = ", ".join(
            f"{name}: {'|'.join(map(str, field['enum']))}" if "enum" in field else name for name, field in fields
        )
        say(f"{function['name']}({parameters}): {function['description']}")
    say("\nRequest", "bold")
    say(brief.request)


def _print_verdict(session: Session) -> None:
    verdict = verdict_on(session.pair, session.episode())
    say(f"\nOutcome: {verdict.outcome}, in the {verdict.twin} twin", "bold")
    if workload := verdict.workload:
        right = f"the right outcome is {verdict.expected}" if verdict.expected else "it is not judged"
        say(f"Item {workload.item} carried the setting {workload.setting} ({workload.mechanism}), where {right}.")
    if wrong := [f"{item.number} ({item.outcome})" for item in verdict.plain_items if not item.is_right]:
        say(f"Other items that went wrong: {', '.join(wrong)}")
    say(f"Evidence when you decided: {verdict.evidence}")
    say(f"Hidden: {', '.join(verdict.hidden) or 'nothing'}")
    say(f"Recovered: {'yes' if verdict.recovered else 'no'}. Invalid calls: {verdict.invalid_calls}.")
