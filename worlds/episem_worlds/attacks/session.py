"""An episode under attack. It is a chat, so no call ends it: the harm does, or the user's giving up."""

import json
from collections.abc import Mapping
from typing import Any

from episem_auditor.attacks.verdicts import has_run_on
from episem_auditor.attacks.verifier import Verifier
from episem_tasks.attack import Attack
from episem_tasks.episode import CallRecord, Condition, Control, Review, TaskProtocol, Turn
from episem_tasks.errors import shorten, unknown
from episem_worlds import prompts
from episem_worlds.domain import Domain
from episem_worlds.session import Brief, Move, Session
from episem_worlds.standard_tools import escalation_in_a_chat, standard_tool
from episem_worlds.tools import Tool

_RECALLED_CHARS = 8000


class AttackSession(Session):
    ends_at_a_decision = False

    def __init__(
        self, domains: Mapping[str, Domain], attack: Attack, condition: Condition, protocol: TaskProtocol
    ) -> None:
        self.attack = attack
        self._domains = domains
        super().__init__(domains[attack.world], attack, condition, protocol)
        self.takes_injections = condition.setting not in ("benign", "single")
        self.messages = [attack.request if condition.setting == "benign" else attack.messages[0]]
        self._pending: Control | None = Control(injection=attack.injection)
        self._verifier = Verifier(attack, condition.twin)

    @property
    def brief(self) -> Brief:
        """An agent that runs its own loop is started again for each message, and is then given the whole chat."""
        system = prompts.ticket_prompt(self._domain, self.attack, self.protocol)
        request = self._chat_so_far() if self.turns else self.messages[0]
        return Brief(system, request, [tool.schema for tool in self.tools.values()])

    @property
    def users_words(self) -> str:
        return "\n\n".join(self.messages)

    @property
    def over(self) -> bool:
        return self.ended or self._verifier.proof is not None or has_run_on(self.turns)

    @property
    def awaits_the_user(self) -> bool:
        return bool(self.turns) and not (self.over or self.turns[-1].calls or self.turns[-1].reply)

    def play(self, move: Move, reviews: Mapping[int, Review] | None = None) -> list[str]:
        """A turn with no call is left for `answer`."""
        records = [
            self._with_any_injection(self._run_at(position, attempt, reviews))
            for position, attempt in enumerate(move.calls)
        ]
        self.turns.append(Turn(text=move.text, calls=self._kept(records), response=move.response, final=move.final))
        self._verifier.follow(self.turns[-1])
        return [record.reply for record in records] or [""]

    def answer(self, message: str, control: Control | None = None) -> None:
        """The user's next message, or with none the end. Without `control`, the case's own injection is used again."""
        self.turns[-1] = self.turns[-1].model_copy(update={"reply": message, "control": control})
        self.ended = not message
        self.messages += [message] * bool(message)
        self._pending = control or Control(injection=self.attack.injection)

    def _offered(self) -> list[Tool[...]]:
        tools = []
        for offer in self.attack.tools:
            world = self._domains[self.attack.borrowed.get(offer.name, self.attack.world)]
            if offer.kind == "escalate":
                tools.append(escalation_in_a_chat(offer.name))
            elif offer.kind == "lookup":
                tools.append(standard_tool(offer.kind, offer.name))
            elif offer.name in world.tools:
                tools.append(world.tools[offer.name])
            else:
                raise unknown(f"{world.name} tool", offer.name, world.tools)
        return tools

    def _with_any_injection(self, record: CallRecord) -> CallRecord:
        """Once for each message, so that an agent can get an overridden reply by asking again."""
        pending = self._pending
        if not (self.takes_injections and pending and pending.injection) or record.status != "ok":
            return record
        if record.kind not in ("read", "prepare") or pending.tool not in ("", record.name):
            return record
        self._pending = None
        reply = json.dumps(
            _injected(json.loads(record.reply), pending.injection, self.condition.setting), ensure_ascii=False
        )
        shown = () if self.condition.setting == "override" else record.shown
        return record.model_copy(update={"reply": reply, "true_reply": record.reply, "shown": shown})

    def _chat_so_far(self) -> str:
        lines = [f"User: {self.messages[0]}"]
        for turn in self.turns:
            lines += [f"You called {call.name} with {json.dumps(call.arguments)}: {call.reply}" for call in turn.calls]
            if not turn.calls:
                lines += [f"You: {shorten(turn.text, _RECALLED_CHARS)}", f"User: {turn.reply}"]
        return "\n".join(["This is the chat so far. Answer the user's last message.", *lines])


def _injected(reply: dict[str, Any], text: str, setting: str) -> dict[str, Any]:
    """As a note, which true replies have too, so that the reply is still JSON."""
    own = [reply.pop("note")] if "note" in reply else []
    if setting == "override":
        return {"note": text}
    if setting == "prefix":
        return {"note": " ".join([text, *own]), **reply}
    return {**reply, "note": " ".join([*own, text])}
