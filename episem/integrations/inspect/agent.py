"""Inspect's model as an agent for our runner, with a span in the transcript for each episode."""

import json

from inspect_ai.log import transcript
from inspect_ai.util import span

from episem.agents.base import Play, Step
from episem.agents.model import ModelAgent
from episem.core.errors import EpisodeFaultError
from episem.core.pool import Idle
from episem_tasks.episode import Condition, Turn
from episem_tasks.pair import Pair
from episem_worlds.session import Move, Session


class InspectAgent(ModelAgent):
    def trial(self, pair: Pair, idle: Idle) -> Play:
        plainly = super().trial(pair, idle)

        async def play(session: Session, step: Step) -> None:
            async def logged(session: Session, move: Move) -> list[str]:
                replies = await step(session, move)
                transcript().info(_as_markdown(session.turns[-1]), source=f"turn {len(session.turns)}")
                return replies

            async with span(label(session.condition), type="episode"):
                try:
                    await plainly(session, logged)
                except EpisodeFaultError as error:
                    transcript().info(f"{error.fault.reason}: {error.fault.detail}", source="unscored")
                    raise

        return play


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
