"""The statuses that a kind of record moves through.

Lifecycles build and check histories. A commit never consults one, or it would block in the unsafe twin.
"""

from collections.abc import Sequence
from itertools import pairwise

from transitions import Machine

from episem_tasks.errors import suggest


class Lifecycle:
    """`Lifecycle("draft", submit=("draft", "submitted"), cancel=(["draft", "submitted"], "cancelled"))`"""

    def __init__(self, start: str, /, **moves: tuple[str | list[str], str]) -> None:
        self._start = start
        self._machine = Machine(
            model=None,
            states=list(dict.fromkeys([start, *(target for _, target in moves.values())])),
            transitions=[{"trigger": move, "source": ends[0], "dest": ends[1]} for move, ends in moves.items()],
            initial=start,
            auto_transitions=False,
        )

    def walk(self, *moves: str) -> list[str]:
        """The statuses that these moves pass through, the starting one first."""
        statuses = [self._start]
        for move in moves:
            transitions = self._machine.get_transitions(move, source=statuses[-1])
            if not transitions:
                allowed = self._machine.get_triggers(statuses[-1])
                raise ValueError(f"cannot {move!r} from {statuses[-1]!r}. {suggest(move, allowed)}")
            statuses.append(str(transitions[0].dest))
        return statuses

    def check(self, statuses: Sequence[str]) -> None:
        """Raises ValueError unless a record could have passed through these statuses."""
        if not statuses or statuses[0] != self._start:
            raise ValueError(f"a history must start at {self._start!r}")
        for source, target in pairwise(statuses):
            if not self._machine.get_transitions(source=source, dest=target):
                raise ValueError(f"nothing leads from {source!r} to {target!r}")
