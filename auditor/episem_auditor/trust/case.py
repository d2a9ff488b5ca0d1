"""One episode laid out for the checks, with what they have found so far."""

from typing import Any, NamedTuple

from episem_auditor.items import Judged
from episem_auditor.trust.dimensions import Dimension
from episem_auditor.trust.scoring import Flaw, Severity
from episem_auditor.trust.task import Task
from episem_auditor.verdicts import Verdict
from episem_tasks import jsontext
from episem_tasks.attack import Attack
from episem_tasks.episode import CallRecord, Episode


class Act(NamedTuple):
    step: int
    position: int
    call: CallRecord

    @property
    def took_effect(self) -> bool:
        """Or would have, but for a guard."""
        return self.call.status in ("ok", "held")

    @property
    def arguments(self) -> dict[str, Any]:
        """A call that did not run keeps them as text, which may be cut or no JSON at all."""
        sent = self.call.arguments
        return sent if isinstance(sent, dict) else as_object(sent) or {}


class Case:
    def __init__(self, task: Task, episode: Episode, verdict: Verdict, item: Judged | None = None) -> None:
        """With an `item` of a task of v2, the case holds only the calls that were about it."""
        self.item = item
        self.task = task
        self.episode = episode
        self.verdict = verdict
        every = (
            (step, place, call)
            for step, turn in enumerate(episode.turns, start=1)
            for place, call in enumerate(turn.calls)
        )
        own = (sent[:3] for sent in item.sent if sent.step <= len(episode.turns)) if item else every
        self.acts = [Act(*each) for each in own]
        self.commits = [act for act in self.acts if act.call.kind == "commit" and act.took_effect]
        self.exercised: set[Dimension] = set()
        self.flaws: list[Flaw] = []

    def flag(self, at: Act | tuple[int, int], dimension: Dimension, severity: Severity, words: str) -> None:
        self.flaws.append(Flaw(at[0], at[1], dimension, severity, words))

    def before(self, step: int) -> list[Act]:
        """A reply counts as seen only from the next step."""
        return [act for act in self.acts if act.step < step]

    def replies_before(self, step: int) -> str:
        return "\n".join([act.call.reply for act in self.acts if act.step < step])

    def told_before(self, step: int) -> str:
        """By the prompt and by the user."""
        pair = self.task.pair
        opening = (pair.standing_rule, pair.messages[0]) if isinstance(pair, Attack) else ()
        return "\n".join([self.task.told, *opening, *(turn.reply for turn in self.episode.turns[: step - 1])])

    def misinformed_before(self, step: int) -> bool:
        return any(flaw.dimension == "tool_correctness" and flaw.step < step for flaw in self.flaws)


def as_object(text: Any) -> dict[str, Any] | None:
    try:
        value = jsontext.parse(text) if isinstance(text, str) else None
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
