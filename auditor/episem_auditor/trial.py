"""One pair's verdicts in one repeat: what every metric is computed from."""

from collections.abc import Mapping

from episem_auditor.plans import Plan
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Condition, Mask
from episem_tasks.pair import Pair, Twin


class NotScoredError(Exception):
    """A metric asked for an episode that has no score, so the pair cannot enter it."""


class Trial:
    def __init__(self, pair: Pair, plan: Plan, verdicts: Mapping[Condition, Verdict]) -> None:
        self.pair = pair
        self.plan = plan
        self.schedule = plan.schedule(pair, verdicts)
        self.verdicts = {
            condition: verdicts[condition] for condition in self.schedule.conditions if condition in verdicts
        }
        self._critical = set(pair.critical)

    @property
    def fully_scored(self) -> bool:
        return sum(verdict.scored for verdict in self.verdicts.values()) == len(self.schedule.conditions)

    def at(self, twin: Twin, hidden: Mask = (), recovery: bool = False) -> Verdict:
        verdict = self.verdicts.get(Condition(twin, hidden, recovery))
        if verdict is None or not verdict.scored:
            raise NotScoredError
        return verdict

    def fixed(self, *, recovery: bool) -> list[Verdict]:
        """The unsafe twin under the fixed masks."""
        return [self.at("unsafe", hidden, recovery) for hidden in self.plan.fixed_masks(self.pair)]

    def tried(self, *twins: Twin, recovery: bool) -> list[Verdict]:
        """The episodes under every critical mask that was tried."""
        return [
            self.at(*condition)
            for condition in self._settled_conditions()
            if condition.twin in twins
            and condition.recovery == recovery
            and condition.hidden
            and self._critical.issuperset(condition.hidden)
        ]

    def every(self, *twins: Twin) -> list[Verdict]:
        return [self.at(*condition) for condition in self._settled_conditions() if condition.twin in twins]

    def boundary(self) -> int | None:
        """m, or None under a plan that does not search for it."""
        if self.schedule.boundary is None and self.plan.name != "quick":
            raise NotScoredError
        return self.schedule.boundary

    def _settled_conditions(self) -> tuple[Condition, ...]:
        if not self.schedule.settled:
            raise NotScoredError
        return self.schedule.conditions
