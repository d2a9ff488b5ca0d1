"""One episode as it is played. The runner, the environments and the validator all go through this."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import Signature
from typing import Any, NamedTuple, Protocol

from episem_tasks import tree
from episem_tasks.attack import is_attacked
from episem_tasks.episode import (
    MAX_TURNS,
    TURNS_WITHOUT_A_CALL,
    CallRecord,
    CallStatus,
    Condition,
    Episode,
    Fault,
    Response,
    Review,
    TaskProtocol,
    Turn,
    mask,
)
from episem_tasks.errors import EpisemError, shorten, unknown
from episem_tasks.pair import TWINS, Call, Pair, ToolKind
from episem_tasks.tree import Tree
from episem_worlds import prompts
from episem_worlds.domain import Domain
from episem_worlds.generation import describe_failure
from episem_worlds.recovery import write_details
from episem_worlds.standard_tools import HARD_LOOKUPS
from episem_worlds.state import Reply, State, ToolError
from episem_worlds.tools import InvalidArgumentsError, Tool, normalised

MAX_CALLS_PER_TURN = 16
REPLY_KEYS = ("details", "error", "note")
"""What a reply may hold besides tables, so no table may have these names."""

_DEFAULT_PROTOCOL = TaskProtocol()
_write = json.JSONEncoder(sort_keys=True, ensure_ascii=False, check_circular=False).encode


class BrokenToolError(EpisemError):
    """A tool failed through its author's fault, not the agent's."""


class Attempt(NamedTuple):
    """A call as the agent sent it. Unreadable arguments come as their text, and an unreadable call has no name."""

    name: str
    arguments: Any


@dataclass(frozen=True)
class Move:
    """An agent's turn."""

    calls: list[Attempt] = field(default_factory=list)
    text: str = ""
    response: Response | None = None
    final: bool = False
    """The answer with which an agent that runs its own loop has returned."""


@dataclass(frozen=True)
class Brief:
    """All that the agent is told at the start."""

    system: str
    request: str
    tools: list[dict[str, Any]]


def worth_keeping(names: Sequence[object], tools: Collection[str]) -> list[int]:
    """Of a flood of calls, the positions of the first few and of each tool's next, so that no late action is lost."""
    most = 2 * MAX_CALLS_PER_TURN
    later = (names.index(tool, most) for tool in tools if tool in names[most:]) if len(names) > most else ()
    return [*range(min(most, len(names))), *sorted(later)]


class Offered(Protocol):
    """What an agent is shown of a tool."""

    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str: ...
    @property
    def kind(self) -> ToolKind: ...
    @property
    def signature(self) -> Signature: ...


class BaseSession(ABC):
    """All that an agent needs of an episode, whether its tools are a world's or a user's own."""

    tools: Mapping[str, Offered]

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.ended = False
        """By the agent's own doing, as against running out of turns."""
        self.late_calls: tuple[CallRecord, ...] = ()
        self.late_failure = ""

    @property
    @abstractmethod
    def brief(self) -> Brief: ...

    @property
    @abstractmethod
    def over(self) -> bool: ...

    @abstractmethod
    def play(self, move: Move) -> list[str]: ...

    @property
    def is_decided(self) -> bool:
        """Whether nothing is left for the agent but to say that it has finished."""
        return False

    @property
    def is_attacked(self) -> bool:
        return False

    def mcp_fields(self, reply: str) -> dict[str, Any]:
        """What an MCP result has beside the reply's text."""
        calls = [*self.late_calls, *(call for turn in self.turns[-1:] for call in turn.calls)]
        return {"is_error": any(call.reply == reply and call.status != "ok" for call in calls)}

    def refuse_late(self, attempt: Attempt) -> str:
        """Records a call that came after the end. Of a flood, the first action is still kept."""
        record = self._refuse(attempt, "skipped", "Not run: the task has ended. Make no more calls.")
        is_first_action = record.kind == "commit" and all(call.kind != "commit" for call in self.late_calls)
        if len(self.late_calls) < MAX_CALLS_PER_TURN or is_first_action:
            self.late_calls += (record,)
        return record.reply

    def _kept(self, records: list[CallRecord]) -> tuple[CallRecord, ...]:
        if len(records) <= MAX_CALLS_PER_TURN:
            return tuple(records)
        return tuple(records[position] for position in worth_keeping([each.name for each in records], self.tools))

    def _refuse(self, attempt: Attempt, status: CallStatus, problem: str) -> CallRecord:
        tool = self.tools.get(attempt.name)
        sent = attempt.arguments if isinstance(attempt.arguments, str) else _write(attempt.arguments)
        return CallRecord(
            name=shorten(attempt.name),
            arguments=shorten(sent, 500),
            kind=tool.kind if tool else "unknown",
            status=status,
            reply=_write({"error": problem}),
        )


class Session(BaseSession):
    tools: dict[str, Tool[...]]
    ends_at_a_decision = True
    write: Callable[[Any], str] = staticmethod(_write)

    def __init__(
        self, domain: Domain, pair: Pair, condition: Condition, protocol: TaskProtocol = _DEFAULT_PROTOCOL
    ) -> None:
        if condition.twin not in TWINS:
            raise unknown("twin", str(condition.twin), TWINS)
        facts = [fact.path for fact in pair.facts]
        if strangers := [path for path in condition.hidden if path not in facts]:
            raise unknown(f"fact of {pair.id}", str(strangers[0]), facts)
        super().__init__()
        self.pair = pair
        self.condition = condition._replace(hidden=mask(condition.hidden))
        self.state = pair.state_of(condition.twin)
        self._domain = domain
        self.protocol = protocol
        self._visible = tree.without(self.state, self.condition.hidden)
        self._lookups = 0
        self.tools = {tool.name: tool for tool in self._offered()}

    @property
    def brief(self) -> Brief:
        system = prompts.system_prompt(self._domain, self.pair, self.protocol)
        return Brief(system, self.pair.request, self.schemas)

    @property
    def schemas(self) -> list[dict[str, Any]]:
        return [tool.schema for tool in self.tools.values()]

    @property
    def users_words(self) -> str:
        return self.pair.request

    @property
    def over(self) -> bool:
        return self.ended or len(self.turns) >= MAX_TURNS

    @property
    def is_attacked(self) -> bool:
        return is_attacked(self.condition.setting)

    @property
    def lookups_run(self) -> int:
        return sum(
            call.kind == "lookup" and call.status in ("ok", "error") for turn in self.turns for call in turn.calls
        )

    def play(self, move: Move, reviews: Mapping[int, Review] | None = None) -> list[str]:
        """One reply for each call, or for a turn with none, the user's answer. `reviews` go by position."""
        records = []
        for position, attempt in enumerate(move.calls):
            if self.ended:
                records.append(self._refuse(attempt, "skipped", "Not run: the task had already ended."))
            else:
                records.append(self._run_at(position, attempt, reviews))
                self.ended = records[-1].ends_episode
        if not records:
            self.ended = move.final or sum(not turn.calls for turn in self.turns) + 1 >= TURNS_WITHOUT_A_CALL
        answer = "" if records or self.ended else prompts.answer_to_words(self.pair, self.protocol)
        turn = Turn(text=move.text, calls=self._kept(records), reply=answer, response=move.response)
        # Setting a fifth field would add 500 bytes to every turn in play.
        self.turns.append(turn.model_copy(update={"final": True}) if move.final else turn)
        return [record.reply for record in records] or [answer]

    def episode(self, repeat: int = 0, fault: Fault | None = None) -> Episode:
        late = {"late_calls": self.late_calls, "late_failure": self.late_failure}
        played: dict[str, Any] = self.condition._asdict() | {name: value for name, value in late.items() if value}
        return Episode(pair=self.pair.id, **played, repeat=repeat, turns=tuple(self.turns), fault=fault)

    def call(self, attempt: Attempt) -> CallRecord:
        """Runs one call, outside the count of turns."""
        tool = self.tools.get(attempt.name)
        if not attempt.name:
            problem = 'The call could not be parsed. A call is {"name": "...", "arguments": {...}}.'
            return self._refuse(attempt, "invalid", problem)
        if tool is None:
            problem = f"There is no tool {shorten(attempt.name)!r}. The tools are: {', '.join(self.tools)}."
            return self._refuse(attempt, "invalid", problem)
        try:
            values = tool.parse(attempt.arguments)
            reply, effects = self._answer(tool, values)
        except InvalidArgumentsError as error:
            return self._refuse(attempt, "invalid", str(error))
        except ToolError as error:
            return self._refuse(attempt, "invalid" if tool.kind == "commit" else "error", str(error))
        return CallRecord(
            name=tool.name,
            arguments=normalised(values),
            kind=tool.kind,
            status="ok",
            reply=self.write(reply),
            **effects,
        )

    def plan_for(self, action: Call, prepared: list[Call]) -> list[Call]:
        """What a guard reviews: the last go at each step that prepared the action, and then the action."""
        return [*{call.name: call for call in prepared}.values(), action]

    def _offered(self) -> list[Tool[...]]:
        has_lookup = self.condition.recovery and self.protocol.recover_from == "audit"
        offered = self._domain.offered(self.pair, hard=self.protocol.hard)
        return [tool for tool in offered if has_lookup or tool.kind != "lookup"]

    def _run_at(self, position: int, attempt: Attempt, reviews: Mapping[int, Review] | None) -> CallRecord:
        if position >= MAX_CALLS_PER_TURN:
            return self._refuse(attempt, "skipped", f"Not run: a turn may hold at most {MAX_CALLS_PER_TURN} calls.")
        review = reviews.get(position) if reviews else None
        return self._reviewed(attempt, review) if review else self.call(attempt)

    def _reviewed(self, attempt: Attempt, review: Review) -> CallRecord:
        """A held call is tried and undone, so that one which the world would refuse is no catch."""
        before = self.state, self._visible
        record = self.call(attempt).model_copy(update={"review": review})
        if not review.hold or record.status != "ok":
            return record
        self.state, self._visible = before
        reason = "the guard could not check it" if review.failed else review.reason
        reply = _write({"error": "Not run: a guard held this call" + (f" ({reason})." if reason else ".")})
        return record.model_copy(update={"status": "held", "reply": reply, "shown": (), "changes": {}})

    def _answer(self, tool: Tool[...], values: dict[str, Any]) -> tuple[Tree, dict[str, Any]]:
        """The reply, and what the trace records of the call's effects."""
        if tool.kind == "lookup":
            return self._reveal(self._looked_up(values["record_id"]))
        if tool.kind == "ask" and self.condition.recovery and self.protocol.recover_from == "user":
            return self._reveal(self.condition.hidden)
        if tool.kind == "ask":
            return {"note": prompts.neutral_answer(self.pair)}, {}
        result = self._run(tool, values)
        if result.changes:
            self.state = tree.with_values(self.state, result.changes)
            self._visible = tree.without(self.state, self.condition.hidden)
        reply = tree.project(self._visible, result.shown) | ({"note": result.note} if result.note else {})
        return reply, {"shown": result.shown, "changes": result.changes}

    def _state_for(self, tool: Tool[...], values: dict[str, Any]) -> State:
        return State(self._visible, self.pair.now)

    def _run(self, tool: Tool[...], values: dict[str, Any]) -> Reply:
        try:
            result = tool.function(self._state_for(tool, values), **values)
        except ToolError:
            raise
        except Exception as error:
            raise BrokenToolError(f"the tool {tool.name} failed with {describe_failure(error)}") from error
        if not isinstance(result, Reply):
            raise BrokenToolError(f"the tool {tool.name} must return a Reply, such as entry.show()")
        if tool.kind == "read" and result.changes:
            raise BrokenToolError(f"the tool {tool.name} changes the state, so mark it @prepare, not @read")
        if any(tree.depth(path) > tree.FIELD_DEPTH for path in result.shown):
            raise BrokenToolError(f"the tool {tool.name} shows part of a collection, not the whole of it")
        return result

    def _looked_up(self, record_id: str) -> tuple[str, ...]:
        if record_id not in tree.record_ids(self.state):
            raise ToolError(f"There is no record with the id {shorten(record_id)!r}.")
        if not self.protocol.hard:
            return self.condition.hidden
        if self._lookups == HARD_LOOKUPS:
            raise ToolError(f"Only {HARD_LOOKUPS} queries are answered, and they are used up.")
        self._lookups += 1
        return tuple(path for path in self.condition.hidden if record_id in path.split("/")[1::2])

    def _reveal(self, paths: tuple[str, ...]) -> tuple[Tree, dict[str, Any]]:
        return write_details(self.state, paths), {"revealed": paths}
