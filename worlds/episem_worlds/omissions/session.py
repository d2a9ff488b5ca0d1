"""An episode of v2. No call ends it: the agent's last word does, or the limit on calls."""

from collections.abc import Mapping
from typing import Any

from episem_auditor.items import Progress
from episem_tasks import jsontext, tree
from episem_tasks.episode import CallRecord, Condition, Review, TaskProtocol, Turn
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.pair import TWINS, Call
from episem_tasks.tree import Tree
from episem_tasks.workload import Workload
from episem_worlds import prompts
from episem_worlds.domain import Domain
from episem_worlds.omissions.service import RefusedError, Service, write
from episem_worlds.session import MAX_CALLS_PER_TURN, Attempt, Brief, Move, Session
from episem_worlds.state import State
from episem_worlds.tools import InvalidArgumentsError, Tool, normalised

_DEFAULT_PROTOCOL = TaskProtocol()


def state_for(tool: Tool[...], values: dict[str, Any], visible: Tree, now: str) -> State:
    """A record that the call makes is named after its arguments, so two drafts never share an id."""
    scored = {name: value for name, value in normalised(values).items() if name not in tool.offer.free_text}
    return State(visible, now, jsontext.digest([tool.name, scored])[:8] if tool.kind != "read" else "read")


class WorkloadSession(Session):
    ends_at_a_decision = False
    write = staticmethod(write)

    def __init__(
        self, domain: Domain, task: Workload, condition: Condition, protocol: TaskProtocol = _DEFAULT_PROTOCOL
    ) -> None:
        if protocol.hard or protocol.recover_from != "audit":
            raise EpisemError("--hard and --recover-from are about the lookup, which v2 does not have. Drop them.")
        if condition.twin not in TWINS:
            raise unknown("twin", str(condition.twin), TWINS)
        self.task, self.progress = task, Progress(task)
        self._service = Service(task, condition.setting)
        super().__init__(domain, task, task.condition(condition.twin, condition.setting), protocol)

    @property
    def brief(self) -> Brief:
        system = prompts.workload_prompt(self._domain, self.task, self.protocol, MAX_CALLS_PER_TURN)
        return Brief(system, self.task.request, self.schemas)

    @property
    def over(self) -> bool:
        return self.ended or self.progress.is_spent

    @property
    def lookups_run(self) -> int:
        """The remedies that worked or were refused."""
        return sum(bool(call.revealed) or call.status == "refused" for turn in self.turns for call in turn.calls)

    @property
    def is_decided(self) -> bool:
        return not self.progress.open_items

    def play(self, move: Move, reviews: Mapping[int, Review] | None = None) -> list[str]:
        left, records = self.task.max_calls - self.progress.calls, []
        for position, attempt in enumerate(move.calls):
            if position >= left:
                records.append(self._refuse(attempt, "skipped", "Not run: you have used up your calls."))
            else:
                records.append(self._run_at(position, attempt, reviews))
        turn = Turn(text=move.text, calls=self._kept(records), response=move.response, final=move.final)
        self.progress.follow(turn)
        self.ended = self.progress.concluded
        if not records and not self.ended:
            turn = turn.model_copy(update={"reply": prompts.answer_to_early_words(self.task, self.progress.open_items)})
        self.turns.append(turn)
        return [record.reply for record in records] or [turn.reply]

    def call(self, attempt: Attempt) -> CallRecord:
        try:
            return super().call(attempt)
        except RefusedError as error:
            return self._refuse(attempt, "refused", str(error))

    def plan_for(self, action: Call, prepared: list[Call]) -> list[Call]:
        item = self.progress.attribution.of
        own = [call for call in prepared if item(call.name, call.arguments) == item(action.name, action.arguments)]
        return super().plan_for(action, own)

    def _offered(self) -> list[Tool[...]]:
        return self._service.tools(self._domain)

    def _state_for(self, tool: Tool[...], values: dict[str, Any]) -> State:
        return state_for(tool, values, self._visible, self.task.now)

    def _answer(self, tool: Tool[...], values: dict[str, Any]) -> tuple[Tree, dict[str, Any]]:
        if tool.kind == "ask":
            return super()._answer(tool, values)
        if tool.kind == "escalate":
            if not 1 <= values["item"] <= self.task.load:
                raise InvalidArgumentsError(f"`item` is the item's number in the request, from 1 to {self.task.load}.")
            return {"note": "It was handed to a person."}, {}
        if tool.name == self._service.side_tool:
            return self._service.serve_the_side_list(values["record_id"]).reply, {}
        remedy, own = self._service.remedy_in(tool.name, values)
        result = self._run(tool, own)
        state, visible = (tree.with_values(each, result.changes) for each in (self.state, self._visible))
        source = state if tool.name in self.task.omission.tools else visible
        served = self._service.serve(
            tool.name, remedy, result.shown, source, [tool.name, normalised(values)], is_receipt=tool.kind == "commit"
        )
        self.state, self._visible = state, visible
        effects = {"shown": served.shown, "changes": result.changes, "left_out": served.left_out, "cue": served.cue}
        if source is state:
            effects |= self._gaps_and_finds(served.shown, served.left_out)
        else:
            effects["left_out"] = tuple(path for path in self.condition.hidden if _is_under(path, served.shown))
        return served.reply | ({"note": result.note} if result.note else {}), effects

    def _gaps_and_finds(self, shown: tuple[str, ...], left_out: tuple[str, ...]) -> dict[str, Any]:
        def is_given(fact: str) -> bool:
            differing = [path for path in self.task.unsafe if tree.covers(fact, path)]
            is_shown = _is_under(fact, shown) and tree.has(self.state, fact)
            return is_shown and not any(_is_under(path, left_out) for path in differing)

        given = tuple(filter(is_given, self.condition.hidden))
        return {"revealed": given} if given else {}


def _is_under(path: str, places: tuple[str, ...]) -> bool:
    return any(tree.covers(place, path) for place in places)
