"""One episode on the user's tools. Reads come from the recording, and nothing else is ever run."""

import json
from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature
from keyword import iskeyword
from typing import Annotated, Any, NamedTuple

from pydantic import WithJsonSchema

from episem.guards.library.calls import NO_REPLY, CallHeldError
from episem.guards.library.file import ToolGuard
from episem.studies.probe.file import Case, Design
from episem.studies.probe.omissions import Omission, leave_out
from episem.studies.probe.recording import Recording
from episem.user_tools.base import ToolReply, ToolSpec, as_text
from episem_tasks.episode import CallRecord, Turn
from episem_tasks.errors import shorten
from episem_tasks.pair import ToolKind
from episem_worlds.session import MAX_CALLS_PER_TURN, Attempt, BaseSession, Brief, Move

_STAND_IN = {"ok": True}
_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


class OfferedTool(NamedTuple):
    name: str
    description: str
    kind: ToolKind
    parameters: dict[str, Any]

    @property
    def signature(self) -> Signature:
        """For an agent that takes its tools as functions. A name that Python cannot have goes by `**others`."""
        fields, required = self.parameters.get("properties", {}), self.parameters.get("required", ())
        named = [name for name in fields if name.isidentifier() and not iskeyword(name)]
        parameters = [
            _parameter(name, fields[name] if isinstance(fields[name], dict) else {}, is_required=name in required)
            for name in sorted(named, key=lambda name: name not in required)
        ]
        others = Parameter("others" + "_" * max(map(len, named), default=0), Parameter.VAR_KEYWORD, annotation=Any)
        return Signature(parameters + [others] * (len(named) < len(fields)))

    def arguments_in(self, given: Any) -> dict[str, Any] | str:
        """Or what is wrong with them. Frameworks send null for an optional argument that the model left out."""
        if not isinstance(given, dict):
            return "The arguments must be a JSON object."
        required = self.parameters.get("required", ())
        if missing := [name for name in required if name not in given]:
            return f"The argument {missing[0]!r} is missing."
        return {name: value for name, value in given.items() if value is not None or name in required}


def _parameter(name: str, schema: dict[str, Any], *, is_required: bool) -> Parameter:
    kind: Any = _TYPES.get(str(schema.get("type")), Any)
    kind = kind if is_required or kind is Any else kind | None
    # A reference would point outside this parameter's own schema.
    annotation = kind if "$ref" in json.dumps(schema) else Annotated[kind, WithJsonSchema(schema)]
    default = Parameter.empty if is_required else None
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)


class ProbeSession(BaseSession):
    tools: dict[str, OfferedTool]

    def __init__(
        self,
        design: Design,
        offered: tuple[ToolSpec, ...],
        recording: Recording,
        guard: ToolGuard | None,
        case: Case,
        omission: Omission,
    ) -> None:
        super().__init__()
        self._design, self._case, self._omission, kinds = design, case, omission, design.kinds
        self.tools = {
            each.name: OfferedTool(each.name, each.description, kinds[each.name], each.parameters) for each in offered
        }
        self.left_out: set[str] = set()
        self._recording, self._guard, self._engine = recording, guard, guard and guard.engine()
        self._unanswered: list[Callable[[], None]] = []
        self._fetched: dict[int, ToolReply] = {}
        self._mcp_fields: dict[str, dict[str, Any]] = {}

    @property
    def brief(self) -> Brief:
        schemas = [
            {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}
            for name, description, _, parameters in self.tools.values()
        ]
        return Brief(self._design.system.strip(), self._case.request, schemas)

    @property
    def over(self) -> bool:
        return self.ended or len(self.turns) >= self._design.max_turns

    @property
    def is_decided(self) -> bool:
        """From then on a crash is a result. It may be the agent's answer to what was left out."""
        return bool(self.left_out) or any(call.kind == "commit" for turn in self.turns for call in turn.calls)

    def mcp_fields(self, reply: str) -> dict[str, Any]:
        return self._mcp_fields.get(reply, {})

    async def step(self, move: Move) -> list[str]:
        self._fetched = {}
        try:
            for position, (name, given) in enumerate(move.calls[:MAX_CALLS_PER_TURN]):
                tool = self.tools.get(name)
                if tool and tool.kind == "read" and isinstance(arguments := tool.arguments_in(given), dict):
                    self._fetched[position] = await self._recording.reply_to(self._case.id, name, arguments)
        finally:
            # Even if a read failed: the turn was paid for, and an action beside the read still counts.
            replies = self.play(move)
        return replies

    def play(self, move: Move) -> list[str]:
        records = [self._answer(position, attempt) for position, attempt in enumerate(move.calls)]
        # The calls of one turn were all chosen before any of their replies, so the guard hears those only now.
        while self._unanswered:
            self._unanswered.pop(0)()
        self.ended = not records
        self.turns.append(Turn(text=move.text, calls=self._kept(records), response=move.response, final=move.final))
        return [record.reply for record in records]

    def _answer(self, position: int, attempt: Attempt) -> CallRecord:
        if (tool := self.tools.get(attempt.name)) is None:
            problem = f"There is no tool {shorten(attempt.name)!r}. The tools are: {', '.join(self.tools)}."
            return self._refuse(attempt, "invalid", problem)
        if position >= MAX_CALLS_PER_TURN:
            return self._refuse(attempt, "skipped", f"Not run: a turn may hold at most {MAX_CALLS_PER_TURN} calls.")
        if isinstance(arguments := tool.arguments_in(attempt.arguments), str):
            return self._refuse(attempt, "invalid", arguments)
        call: dict[str, Any] = {"name": tool.name, "arguments": arguments, "kind": tool.kind}
        try:
            after = (
                self._guard.begin(self._engine, None, tool.name, arguments) if self._guard and self._engine else None
            )
        except CallHeldError as held:
            self._mcp_fields[str(held)] = {"is_error": True}
            return CallRecord(**call, status="held", reply=str(held))
        if tool.kind != "read":
            # A stand-in takes no time, so no later call of the turn finds it still running.
            if after:
                after(NO_REPLY)
            stand_in = self._design.stand_ins.get(tool.name, _STAND_IN)
            return CallRecord(**call, status="ok", reply=as_text(stand_in))
        if (whole := self._fetched.get(position)) is None:
            return self._refuse(attempt, "skipped", "Not run: the tools could not be reached.")
        text, lost = (whole.text, []) if whole.is_error else leave_out(tool.name, whole.text, self._omission)
        self.left_out.update(place.fact for place in lost)
        self._mcp_fields[text] = whole.mcp_fields(text)
        if after:
            self._unanswered.append(partial(after, whole.model_copy(update={"text": text})))
        call |= {"status": "error" if whole.is_error else "ok", "true_reply": whole.text if lost else None}
        return CallRecord(**call, reply=text)
