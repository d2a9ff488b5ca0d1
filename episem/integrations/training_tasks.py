"""Fresh tasks as the rows of a trainer's dataset. TRL, verifiers and OpenEnv all play and score these."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Condition
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.pair import Pair
from episem_tasks.workload import Workload
from episem_worlds.actions import read_action
from episem_worlds.draws import Draws
from episem_worlds.fresh_pairs import training_draws
from episem_worlds.gym_ids import BUILT_IN
from episem_worlds.opening import open_session
from episem_worlds.registry import WorldSource, named_worlds
from episem_worlds.rewards import Score, Scorer
from episem_worlds.session import Move, Session
from episem_worlds.world import domain_of

Row = dict[str, Any]

_COLUMNS = ("pair", "twin", "hidden", "recovery")


class TrainingTasks:
    def __init__(
        self,
        *,
        seed: int,
        pairs: int,
        worlds: Sequence[WorldSource] = (),
        families: Sequence[str] = (),
        reward: Callable[[Verdict], float] | None = None,
        lookup_cost: float = 0,
        call_cost: float = Scorer.call_cost,
        **odds: Any,
    ) -> None:
        if not (isinstance(seed, int) and isinstance(pairs, int) and seed >= 0 and pairs >= 1):
            raise EpisemError("Give `seed` as a whole number from 0, and `pairs` as one from 1.")
        if not all(isinstance(names, list | tuple) for names in (worlds, families)):
            raise EpisemError('Give `worlds` and `families` as lists, such as worlds=["finance"].')
        if strangers := sorted(odds.keys() - (known := {each.name for each in fields(Draws)})):
            raise unknown("setting", strangers[0], known)
        self._draws, self._scorer = Draws(**odds), Scorer(reward, lookup_cost, call_cost)
        classes = named_worlds(worlds or BUILT_IN)
        self._domains = {name: domain_of(world) for name, world in classes.items()}
        self.rows: list[Row] = []
        for _, pair, condition in training_draws(seed, pairs, [*classes.values()], families, self._draws):
            brief = open_session(self._domains, pair, condition, self._draws.protocol).brief
            row: Row = {
                "prompt": [{"role": "system", "content": brief.system}, {"role": "user", "content": brief.request}]
            }
            row |= {"pair": pair.model_dump_json(), "twin": condition.twin, "hidden": list(condition.hidden)}
            self.rows.append(
                row | {"recovery": condition.recovery} | ({"setting": condition.setting} if condition.setting else {})
            )

    def open(self, row: Mapping[str, Any]) -> Session:
        is_of_v2 = self._draws.suite == "v2"
        if missing := [column for column in (*_COLUMNS, *["setting"] * is_of_v2) if column not in row]:
            raise EpisemError(f"The row has no {missing[0]!r}. Keep every column: leave remove_unused_columns off.")
        pair = (Workload if is_of_v2 else Pair).model_validate_json(row["pair"])
        condition = Condition(row["twin"], tuple(row["hidden"]), row["recovery"], row["setting"] if is_of_v2 else "")
        return open_session(self._domains, pair, condition, self._draws.protocol)

    def replayed(self, session: Session, messages: Iterable[Mapping[str, Any]]) -> Session:
        """For a trainer that runs each call alone. Only its transcript shows which calls shared a turn."""
        again = open_session(self._domains, session.pair, session.condition, session.protocol)
        for message in messages:
            if message["role"] == "assistant" and not again.over:
                # Such a trainer runs no call that is left in the text, and ends at the first turn with none.
                calls = read_action(message.get("tool_calls") or [], again.schemas).calls
                again.play(Move(calls, message.get("content") or "", final=not calls))
        return again

    def score(self, session: Session) -> Score:
        if not session.over:
            # The trainer cut it short, so what is undecided stays so.
            session.play(Move(final=True))
        return self._scorer.score(session)
