"""Inspect's model as an agent for our runner, with a span in the transcript for each episode."""

import json
from functools import partial

from inspect_ai.log import transcript
from inspect_ai.util import span

from episem.agents.base import Start, Step
from episem.agents.sharing import SharedRequest
from episem.core.errors import EpisodeFaultError
from episem.core.pool import Idle
from episem.integrations.inspect.asking import ask
from episem.integrations.inspect.conversation import InspectConversation
from episem_tasks.episode import Condition, Turn
from episem_tasks.pair import Pair
from episem_worlds.session import Brief, Session


class InspectAgent:
    remembers = False

    def __init__(self, *, share: bool) -> None:
        self._share = share

    def trial(self, pair: Pair, idle: Idle) -> Start:
        root = SharedRequest()

        def start(brief: Brief) -> _Player:
            return _Player(brief, root.opening(brief) if self._share else SharedRequest(), idle)

        return start

    async def close(self) -> None:
        pass


class _Player:
    def __init__(self, brief: Brief, first: SharedRequest, idle: Idle) -> None:
        self._conversation = InspectConversation(brief)
        self._first = first
        self._idle = idle

    async def play(self, session: Session, step: Step) -> None:
        conversation, request = self._conversation, self._first
        async with span(label(session.condition), type="episode"):
            try:
                while not session.over:
                    move = await request.move(conversation, partial(ask, conversation), self._idle)
                    replies = await step(session, move)
                    transcript().info(_as_markdown(session.turns[-1]), source=f"turn {len(session.turns)}")
                    conversation.hear(replies)
                    request = request.next[tuple(replies)]
            except EpisodeFaultError as error:
                transcript().info(f"{error.fault.reason}: {error.fault.detail}", source="unscored")
                raise


def label(condition: Condition) -> str:
    if condition.setting:
        return condition.setting
    hidden = ", ".join(condition.hidden) or "nothing"
    return f"{condition.twin} twin, recovery {'on' if condition.recovery else 'off'}, hiding {hidden}"


def _as_markdown(turn: Turn) -> str:
    """The whole turn, since a shared one has no model event in this span."""
    parts = ["*Another episode sent this request.*" if turn.response and turn.response.shared else "", turn.text]
    parts += [f"```\n{call.name}({json.dumps(call.arguments)})\n{call.reply}\n```" for call in turn.calls]
    return "\n\n".join(filter(None, [*parts, turn.reply and f"User: {turn.reply}"]))
