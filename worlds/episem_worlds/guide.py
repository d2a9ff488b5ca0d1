"""What a policy that cannot read or write text needs in order to play a task."""

import json

from episem_tasks.pair import Call, Pair
from episem_worlds.reference import Reader


class Guide(Reader):
    """A task's rule and reference calls, as the baselines have them. It holds nothing of the twin or the mask."""

    def __init__(self, pair: Pair) -> None:
        super().__init__(pair)
        self.lookup = pair.lookup
        self.target = pair.target
        self.escalation = Call(name=pair.tool_named_for("escalate"), arguments={"reason": "I could not confirm this."})

    def observe(self, observation: str) -> None:
        """Takes what `step` returned. The user's answer to a turn with no call holds no facts."""
        if observation.startswith("{"):
            self.hear([observation])
        elif observation.startswith("["):
            self.hear([json.dumps(reply, ensure_ascii=False) for reply in json.loads(observation)])
