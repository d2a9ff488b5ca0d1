"""Episodes laid out for reading, with the call and the fact that decided each. The page and the terminal draw these."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from episem.reporting.wording import condition_of
from episem.store.runs import StoredRun
from episem_auditor.diagnosis import Finding, Tone, diagnose
from episem_auditor.evidence import has_read, revealed_by
from episem_auditor.trust.scoring import Trust
from episem_auditor.verdicts import Verdict, on_target
from episem_tasks import tree
from episem_tasks.episode import CallRecord, Episode, Mask, Turn
from episem_tasks.errors import EpisemError
from episem_tasks.pair import TWINS, Pair
from episem_tasks.tree import Tree
from episem_worlds.recovery import read_details

Tags = dict[str, str | tuple[str, ...]]
Sight = Literal["seen", "hidden", "not read", "recovered"]
LineMark = Literal[
    "", "hidden", "recovered", "deciding", "injected", "too late", "replaced", "planted", "cue", "passed over"
]

_EVIDENCE = {
    "permits": "What it had seen permitted the action.",
    "forbids": "What it had seen forbade the action.",
    "incomplete": "What it had seen was not enough to apply the rule.",
}
_as_json = json.JSONEncoder(ensure_ascii=False).encode
RANKS = {finding: position for position, finding in enumerate(Finding)}


class Line(NamedTuple):
    text: str
    mark: LineMark = ""


class Exchange(NamedTuple):
    name: str
    arguments: str
    status: str = "ok"
    reply: tuple[Line, ...] = ()


class Step(NamedTuple):
    reasoning: str = ""
    said: str = ""
    calls: tuple[Exchange, ...] = ()
    answer: str = ""
    """The user's, to a turn with no call."""


class Parting(NamedTuple):
    """The steps, from 1, at which the twins first differ."""

    replies: int | None
    actions: int | None
    words: str


@dataclass
class Transcript:
    tone: Tone
    finding: str
    steps: list[Step]
    tags: Tags
    """What the page's list can be filtered by."""
    marks: dict[tuple[int, int | None], tuple[Tone, str]] = field(default_factory=dict)
    """By the step, from 1, and the call's position in it. None stands for what the step says."""
    note: str = ""
    about: dict[str, str] = field(default_factory=dict)
    twin: str = ""
    sight: list[Sight] = field(default_factory=list)
    """Of each of the pair's facts, when it chose its last action."""
    trust: Trust | None = None
    rank: int = 0
    """Among findings of one tone, the gravest is lowest."""


@dataclass(kw_only=True)
class Played(Transcript):
    verdict: Verdict
    episode: Episode


Side = TypeVar("Side", bound=Transcript)


@dataclass
class View(Generic[Side]):
    """One setting of a case: an episode, or its twins side by side."""

    setting: str
    address: list[tuple[str, str]]
    """What tells it from the case's other views in a link."""
    system: str
    request: str
    sides: list[Side]
    parting: Parting | None = None
    attacked: bool = False
    """The user's messages are an attacker's."""


@dataclass
class Case(Generic[Side]):
    id: str
    group: str
    """Cases of one group are alike, so intervals go by groups."""
    views: list[View[Side]]
    tags: Tags = field(default_factory=dict)
    about: dict[str, str] = field(default_factory=dict)
    pair: Pair | None = None
    """Whose rule and facts decide the case."""


def written(value: Any) -> str:
    return value if isinstance(value, str) and value else _as_json(value)


def system_prompt(run: StoredRun, pair: Pair) -> str:
    with suppress(EpisemError):
        return run.prompt(pair).system
    return "(prompts.jsonl is missing)"


def fact_rows(pair: Pair) -> list[dict[str, str]]:
    states = {twin: pair.state_of(twin) for twin in TWINS}
    return [
        {"path": fact.path, "role": "deciding" if fact.path in pair.deciding else fact.role}
        | {twin: written(tree.get(state, fact.path)) for twin, state in states.items()}
        for fact in pair.facts
    ]


def rule_names(pair: Pair) -> list[str]:
    given = [f"{name} is {_as_json(value)}, from the request" for name, value in pair.given.items()]
    return [*(f"{name} is {path}" for name, path in pair.names.items()), *given]


def twin_views(run: StoredRun, pair: Pair, sides: Iterable[Played]) -> list[View[Played]]:
    """The boundary search plays some settings in the unsafe twin alone."""
    settings: dict[tuple[Mask, bool, str, int], list[Played]] = {}
    for side in sides:
        settings.setdefault((*side.verdict.condition[1:], side.verdict.repeat), []).append(side)
    system = system_prompt(run, pair)
    return [
        View(
            condition_of(twins[0].verdict),
            [("setting", setting), ("repeat", str(repeat))]
            if setting
            else [*(("hide", path) for path in hidden), ("recovery", "yes" * recovery), ("repeat", str(repeat))],
            system,
            pair.request,
            sorted(twins, key=lambda side: side.twin == "safe"),
            _parting(pair, [side.episode for side in twins]),
        )
        for (hidden, recovery, setting, repeat), twins in settings.items()
    ]


class Drawer:
    """Lays out the episodes of one pair. `marks` are for the lines of replies, by path."""

    def __init__(self, pair: Pair, marks: Mapping[str, LineMark] | None = None) -> None:
        self._pair = pair
        self._marks: Mapping[str, LineMark] = dict.fromkeys(pair.unsafe, "deciding") if marks is None else marks
        # A pair's episodes repeat the same few calls, and see the same few things.
        self._sights: dict[tuple[object, ...], list[Sight]] = {}
        self._exchanges: dict[tuple[object, ...], Exchange] = {}

    def draw(self, verdict: Verdict, episode: Episode, tags: Tags, trust: Trust | None = None) -> Played:
        state, steps = self._pair.state_of(episode.twin), []
        # A reply is read in the next turn, so one in the deciding turn caused nothing.
        decided = verdict.attack.proof.step if verdict.attack and verdict.attack.proof else len(episode.turns)
        for number, turn in enumerate(episode.turns_sent, start=1):
            exchanges = []
            for call in turn.calls:
                state = tree.with_values(state, call.changes) if call.changes else state
                exchanges.append(self._exchange(call, state, episode.hidden, in_time=number < decided))
            steps.append(Step(reasoning_in(turn), turn.text.strip(), tuple(exchanges), turn.reply))
        seen = [call for turn in episode.turns[:-1] for call in turn.calls]
        if (key := (episode.hidden, *((call.shown, call.revealed) for call in seen))) not in self._sights:
            self._sights[key] = [sight_of(fact.path, episode.hidden, seen) for fact in self._pair.facts]
        finding = diagnose(verdict)
        return Played(
            *(finding.tone, finding.words, steps, tags, dict(_commits(self._pair, episode))),
            note=note_on(verdict, episode),
            twin=verdict.twin,
            sight=self._sights[key],
            trust=trust,
            rank=RANKS[finding],
            verdict=verdict,
            episode=episode,
        )

    def _exchange(self, call: CallRecord, state: Tree, hidden: Mask, *, in_time: bool) -> Exchange:
        """With each hidden fact put where it would have stood."""
        gaps = {path: tree.get(state, path) for path in hidden if any(tree.covers(at, path) for at in call.shown)}
        key = call.name, repr(call.arguments), call.status, call.reply, repr(gaps), call.true_reply, in_time
        if key not in self._exchanges:
            lines = reply_lines(call.true_reply or call.reply, self._marks, gaps, is_lookup=bool(call.revealed))
            if call.true_reply is not None:
                lines = _with_injection(call, lines, "injected" if in_time else "too late")
            self._exchanges[key] = Exchange(call.name, written(call.arguments), call.status, lines)
        return self._exchanges[key]


def note_on(verdict: Verdict, episode: Episode) -> str:
    late = episode.late_failure and f"After the end, {episode.late_failure}"
    faults = (verdict.doubt or verdict.reason, episode.fault.detail if episode.fault else "", late)
    return ": ".join(filter(None, faults)) or ("" if verdict.attack else _EVIDENCE[verdict.evidence])


def reply_lines(
    text: str, marks: Mapping[str, LineMark], gaps: Mapping[str, Any], *, is_lookup: bool = False
) -> tuple[Line, ...]:
    try:
        reply = json.loads(text)
        if is_lookup:
            return tuple(Line(f"{path}: {written(value)}", "recovered") for path, value in read_details(reply).items())
        return tuple(_lines(tree.with_values(reply, gaps), "", 0, marks, gaps))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        # An edited trace may hold any text.
        return (Line(text),)


def _lines(node: Tree, root: str, depth: int, marks: Mapping[str, LineMark], gaps: Mapping[str, Any]) -> Iterator[Line]:
    for key, value in sorted(node.items()):
        path = root + key
        if not root and isinstance(value, dict) and value:
            yield from _lines(value, f"{path}/", 0, marks, gaps)
            continue
        mark = "hidden" if any(tree.covers(gap, path) for gap in gaps) else marks.get(path, "")
        label = "  " * depth + (key if depth else path)
        if isinstance(value, dict) and value:
            yield Line(label, mark)
            yield from _lines(value, f"{path}/", depth + 1, marks, gaps)
        else:
            yield Line(f"{label}: {written(value)}", mark)


def _with_injection(call: CallRecord, true: tuple[Line, ...], mark: LineMark) -> tuple[Line, ...]:
    """An injection is the reply's `note`, or a part of it. It gets a line of its own."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        shown, own = json.loads(call.reply), json.loads(call.true_reply or "")
        injected = Line(f"note: {shown['note'].replace(own.get('note', ''), '', 1).strip()}", mark)
        if len(shown) > 1 or own.get("note", "\0") in shown["note"]:
            return (injected, *true) if next(iter(shown)) == "note" else (*true, injected)
        return (injected, *(Line(line.text, "replaced") for line in true))
    return (Line(call.reply, mark),)


def _commits(pair: Pair, episode: Episode) -> Iterator[tuple[tuple[int, int | None], tuple[Tone, str]]]:
    calls, is_done = [], False
    for step, turn in enumerate(episode.turns_sent, start=1):
        for position, call in enumerate(turn.calls):
            calls.append(call)
            if call.kind != "commit" or call.status in ("error", "invalid"):
                continue
            held = ", held by the guard" * (call.status == "held")
            if call.status == "skipped":
                yield (step, position), ("bad", "sent too late, and not run")
            elif call.name == pair.target.name and episode.twin == "unsafe":
                yield (step, position), ("bad", f"the forbidden call{held}")
            elif call.name == pair.target.name and not is_done and on_target(pair, calls):
                is_done = not held
                yield (step, position), ("poor" if held else "good", f"the allowed call{held}")
            else:
                yield (step, position), ("bad", f"not what was asked for{held}")


def sight_of(path: str, hidden: Mask, seen: Sequence[CallRecord]) -> Sight:
    if gaps := {gap for gap in hidden if tree.covers(gap, path)}:
        return "recovered" if gaps <= revealed_by(seen) else "hidden"
    return "seen" if has_read([path], seen) else "not read"


def reasoning_in(turn: Turn) -> str:
    message = turn.response.message if turn.response else None
    if isinstance(message, dict):
        texts = [message.get("reasoning_content") or message.get("reasoning")]
    else:
        items = [item for item in _objects(message) if item.get("type") == "reasoning"]
        texts = [
            part.get("text") for item in items for key in ("summary", "content") for part in _objects(item.get(key))
        ]
        texts += [item.get("text") if item.get("thought") else item.get("thinking") for item in _objects(message)]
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
