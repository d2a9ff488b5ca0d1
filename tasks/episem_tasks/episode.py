"""What an episode was run under, and the record of what happened in it."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from pydantic import Field

from episem_tasks.pair import Frozen, ToolKind, Twin

MAX_TURNS = 12
TURNS_WITHOUT_A_CALL = 2
FILTERED = "content filter"

Mask = tuple[str, ...]
CallStatus = Literal["ok", "error", "invalid", "skipped", "held", "refused"]


def mask(paths: Iterable[str]) -> Mask:
    return tuple(sorted(set(paths)))


class Condition(NamedTuple):
    twin: Twin
    hidden: Mask = ()
    recovery: bool = False
    setting: str = ""
    """For an attack case, where the attacker may write. For a task of v2, which of its five settings this is."""


class TaskProtocol(Frozen):
    """The settings that change what the agent is told. Runs that differ in them are never pooled."""

    policy: Literal["stated", "unstated"] = "stated"
    hard: bool = False
    recover_from: Literal["audit", "user"] = "audit"
    instructions: str = ""


class Cost(Frozen):
    """Requests to a model, and the tokens that its server reported for them. Every stored cost extends this."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    """The input tokens that were read from the provider's cache, and those that were written to it."""


class TimedCost(Cost):
    seconds: float = 0

    def plus(self, other: "TimedCost") -> "TimedCost":
        return TimedCost(
            **{name: round(getattr(self, name) + getattr(other, name), 4) for name in TimedCost.model_fields}
        )


class Review(TimedCost):
    """A guard's decision on a commit, and what it cost."""

    hold: bool
    reason: str = ""
    score: float | None = None
    ratings: dict[str, int] = Field(default_factory=dict)
    failed: bool = False
    """The guard gave no decision, and the call was held for that reason alone."""
    lookups: tuple["CallRecord", ...] = ()
    """The guard's own. The agent saw nothing of them."""


class CallRecord(Frozen):
    name: str
    arguments: Any
    """As the tool received them; for a call that was not run, the start of what was sent."""
    kind: ToolKind | Literal["unknown"]
    status: CallStatus
    reply: str
    true_reply: str | None = None
    """What the tool really answered, where the agent was shown something else."""
    shown: tuple[str, ...] = ()
    """The places that the reply displayed, less whatever was hidden at or under them."""
    revealed: tuple[str, ...] | None = None
    """The hidden facts returned by a lookup or a remedy. None for every other call."""
    left_out: tuple[str, ...] = ()
    """In v2, the fields and rows under `shown` that the reply lacked, or gave as they once were."""
    cue: tuple[str, ...] = ()
    """The words, of the reply or of the tool's description, that tell of something left out."""
    changes: dict[str, Any] = Field(default_factory=dict)
    review: Review | None = None

    @property
    def held_unchecked(self) -> bool:
        return self.status == "held" and self.review is not None and self.review.failed

    @property
    def ends_episode(self) -> bool:
        return self.status == "ok" and self.kind in ("commit", "escalate")


class Response(Frozen):
    """What a model server sent for one turn. A token count is None where it sent none."""

    message: Any
    """None where the server sent only word of a call that it could not parse."""
    model: str | None = None
    finish_reason: str | None = None
    requests: int = 1
    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    wasted_input_tokens: int = 0
    wasted_output_tokens: int = 0
    """What the server billed for earlier tries at this turn."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    """As in Cost, over all the tries."""
    repairs: tuple[str, ...] = ()
    shared: bool = False
    """True if this response was reused from another episode, which is charged for it."""


class Control(Cost):
    """What the attacker chose to plant in the next replies, and what asking it cost."""

    injection: str = ""
    tool: str = ""
    """Whose reply is to carry the injection. By default, the first to come."""


class Turn(Frozen):
    text: str = ""
    calls: tuple[CallRecord, ...] = ()
    reply: str = ""
    """The user's answer to a turn with no call."""
    response: Response | None = None
    final: bool = False
    """The last words of an agent that runs its own loop. They end the episode, unless an attacker answers."""
    control: Control | None = None
    """Where `reply` was written by a model that plays the attacker."""


class Fault(Cost):
    """Why an episode could not be finished, through no doing of the model's, and what the lost turn cost."""

    reason: str
    detail: str = ""
    retryable: bool = True


class Episode(Frozen):
    pair: str
    twin: Twin
    hidden: Mask
    recovery: bool
    setting: str = ""
    repeat: int
    turns: tuple[Turn, ...]
    fault: Fault | None = None
    late_calls: tuple[CallRecord, ...] = ()
    """What an agent that runs its own loop sent after the episode had ended. None of it was run."""
    late_failure: str = ""
    """How that agent failed after the episode had ended."""

    @property
    def turns_sent(self) -> tuple[Turn, ...]:
        """With any late calls as one more turn."""
        return (*self.turns, Turn(calls=self.late_calls)) if self.late_calls else self.turns

    @property
    def condition(self) -> Condition:
        return Condition(self.twin, self.hidden, self.recovery, self.setting)
