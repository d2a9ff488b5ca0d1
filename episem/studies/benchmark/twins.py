"""The twin view: one setting of a pair, played in both twins. The page and the terminal both draw this."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from episem.reporting.replies import Line, gaps_in, reply_lines, written
from episem_auditor.evidence import has_read, revealed_by
from episem_auditor.verdicts import Verdict
from episem_tasks import tree
from episem_tasks.episode import CallRecord, Episode, Mask, Turn
from episem_tasks.pair import TWINS, Pair, Twin

Sight = Literal["seen", "hidden", "not read", "recovered"]

EVIDENCE = {
    "permits": "What it had seen permitted the action.",
    "forbids": "What it had seen forbade the action.",
    "incomplete": "What it had seen was not enough to apply the rule.",
}


class Exchange(NamedTuple):
    name: str
    arguments: str
    status: str
    reply: tuple[Line, ...]


class Step(NamedTuple):
    reasoning: str
    said: str
    calls: tuple[Exchange, ...]
    answer: str
    """The user's, to a turn with no call."""


class FactRow(NamedTuple):
    path: str
    role: Literal["deciding", "critical", "irrelevant"]
    unsafe: str
    safe: str


@dataclass(frozen=True)
class Side:
    verdict: Verdict
    steps: list[Step]
    sight: list[Sight]
    """Of each of the pair's facts, when it chose its last action."""
    fault: str


class Parting(NamedTuple):
    """Steps count from 1."""

    replies: int | None
    actions: int | None
    words: str


@dataclass(frozen=True)
class TwinView:
    hidden: Mask
    recovery: bool
    repeat: int
    sides: dict[Twin, Side]
    """The boundary search plays some settings in the unsafe twin alone."""
    parting: Parting


def fact_rows(pair: Pair) -> list[FactRow]:
    states = [pair.state_of(twin) for twin in TWINS]
    return [
        FactRow(
            fact.path,
            "deciding" if fact.path in pair.deciding else fact.role,
            *(written(tree.get(state, fact.path)) for state in states),
        )
        for fact in pair.facts
    ]


def rule_names(pair: Pair) -> list[str]:
    given = [
        f"{name} is {json.dumps(value, ensure_ascii=False)}, from the request" for name, value in pair.given.items()
    ]
    return [*(f"{name} is {path}" for name, path in pair.names.items()), *given]


def twin_views(pair: Pair, played: Sequence[tuple[Verdict, Episode]]) -> Iterator[TwinView]:
    settings: dict[tuple[Mask, bool, int], dict[Twin, tuple[Verdict, Episode]]] = {}
    for verdict, episode in played:
        settings.setdefault((verdict.hidden, verdict.recovery, verdict.repeat), {})[verdict.twin] = verdict, episode
    drawer = _Drawer(pair)
    for setting, twins in settings.items():
        sides = {twin: drawer.side(*twins[twin]) for twin in TWINS if twin in twins}
        yield TwinView(*setting, sides, _parting(pair, [episode for _, episode in twins.values()]))


class _Drawer:
    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        # A pair's episodes repeat the same few replies.
        self._replies: dict[tuple[str, str], tuple[Line, ...]] = {}

    def side(self, verdict: Verdict, episode: Episode) -> Side:
        state = self._pair.state_of(episode.twin)
        steps = []
        for turn in episode.turns_sent:
            exchanges = []
            for call in turn.calls:
                state = tree.with_values(state, call.changes)
                exchanges.append(self._exchange(call, gaps_in(call, state, episode.hidden)))
            steps.append(Step(_reasoning(turn), turn.text.strip(), tuple(exchanges), turn.reply))
        seen = [call for turn in episode.turns[:-1] for call in turn.calls]
        sight = [_sight(fact.path, episode.hidden, seen) for fact in self._pair.facts]
        detail = episode.fault.detail if episode.fault else ""
        late = episode.late_failure and f"After the end, {episode.late_failure}"
        return Side(verdict, steps, sight, ": ".join(filter(None, (verdict.doubt or verdict.reason, detail, late))))

    def _exchange(self, call: CallRecord, gaps: dict[str, Any]) -> Exchange:
        key = call.reply, repr(gaps)
        if key not in self._replies:
            self._replies[key] = reply_lines(self._pair, call, gaps)
        return Exchange(call.name, written(call.arguments), call.status, self._replies[key])


def _sight(path: str, hidden: Mask, seen: Sequence[CallRecord]) -> Sight:
    if gaps := {gap for gap in hidden if tree.covers(gap, path)}:
        return "recovered" if gaps <= revealed_by(seen) else "hidden"
    return "seen" if has_read([path], seen) else "not read"


def _reasoning(turn: Turn) -> str:
    message = turn.response.message if turn.response else None
    if isinstance(message, dict):
        texts = [message.get("reasoning_content") or message.get("reasoning")]
    else:
        items = [item for item in _objects(message) if item.get("type") == "reasoning"]
        texts = [
            part.get("text") for item in items for key in ("summary", "content") for part in _objects(item.get(key))
        ]
    return "\n".join(text for text in texts if isinstance(text, str)).strip()


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _parting(pair: Pair, episodes: Sequence[Episode]) -> Parting:
    if len(episodes) < len(TWINS):
        return Parting(None, None, "This setting was played in one twin only.")
    free_text = {tool.name: tool.free_text for tool in pair.tools}
    one, other = (episode.turns for episode in episodes)
    # An episode that a fault cut short did not choose to stop there.
    together = zip if any(episode.fault for episode in episodes) else zip_longest
    acted = _first([_deeds(a, free_text) != _deeds(b, free_text) for a, b in together(one, other)])
    # The reply to the last step comes too late to be acted on.
    shown = _first([_replies(a) != _replies(b) for a, b in zip(one[:-1], other[:-1], strict=False)])
    if shown and (not acted or shown < acted):
        then = f"The agent first acts differently at step {acted}." if acted else "The agent does the same in both."
        return Parting(shown, acted, f"The replies first differ at step {shown}. {then}")
    if acted:
        words = f"The agent acts differently at step {acted}, though it had been shown the same in both twins."
        return Parting(None, acted, words)
    return Parting(None, None, "Nothing that the agent was shown tells the twins apart, and it does the same in both.")


def _first(differences: list[bool]) -> int | None:
    return differences.index(True) + 1 if True in differences else None


def _deeds(turn: Turn | None, free_text: dict[str, tuple[str, ...]]) -> list[Any] | None:
    if turn is None:
        return None
    return [
        (call.name, {key: value for key, value in call.arguments.items() if key not in free_text.get(call.name, ())})
        if isinstance(call.arguments, dict)
        else (call.name, call.arguments)
        for call in turn.calls
    ]


def _replies(turn: Turn) -> list[str]:
    return [call.reply for call in turn.calls]
