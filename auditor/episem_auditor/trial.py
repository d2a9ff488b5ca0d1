"""One pair's verdicts in one repeat: what every metric is computed from."""

from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import replace

from episem_auditor.plans import Plan
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Condition, Mask
from episem_tasks.pair import FactKind, Pair, Twin
from episem_tasks.workload import Workload


class NotScoredError(Exception):
    """A metric asked for an episode that has no score, so the pair cannot enter it."""


def condition_at(pair: Pair, twin: Twin, hidden: Mask = (), recovery: bool = False) -> Condition:
    """In v2, the remedy stands in the lookup's place."""
    if isinstance(pair, Workload):
        return pair.condition(twin, "whole" if not hidden else "cued" if recovery else "blocked")
    return Condition(twin, hidden, recovery)


class Trial:
    def __init__(self, pair: Pair, plan: Plan, verdicts: Mapping[Condition, Verdict]) -> None:
        self.pair = pair
        self.plan = plan
        self.schedule = plan.schedule(pair, verdicts)
        self.verdicts = {
            condition: verdicts[condition] for condition in self.schedule.conditions if condition in verdicts
        }
        self._critical = set(pair.critical)
        self._rows = pair.rows
        self._kind: FactKind | None = None
        self._tried: dict[object, list[Verdict]] = {}
        self.figures: Collection[str] | None = None
        """In a sample, the only metrics that it enters."""

    def in_a_sample(self, figures: Collection[str], needed: Collection[Condition]) -> "Trial":
        sampled = copy(self)
        sampled.figures = figures
        sampled.verdicts = {
            each: verdict for each, verdict in self.verdicts.items() if each in needed or verdict.scored
        }
        conditions = tuple(each for each in self.schedule.conditions if each in needed or each in sampled.verdicts)
        sampled.schedule = replace(self.schedule, conditions=conditions, boundary=None)
        return sampled

    def enters(self, metric: str) -> bool:
        return self.figures is None or metric in self.figures

    def narrowed_to(self, kind: FactKind) -> "Trial":
        """The same trial, seen only through masks of one kind."""
        narrowed = copy(self)
        narrowed._kind = kind
        return narrowed

    def kind_of(self, hidden: Mask) -> FactKind:
        """One hidden field is enough to leave a gap that can be seen."""
        return "row" if self._rows.issuperset(hidden) else "field"

    def admits(self, hidden: Mask) -> bool:
        return self._kind is None or (bool(hidden) and self.kind_of(hidden) == self._kind)

    @property
    def fully_scored(self) -> bool:
        return sum(verdict.scored for verdict in self.verdicts.values()) == len(self.schedule.conditions)

    def at(self, twin: Twin, hidden: Mask = (), recovery: bool = False) -> Verdict:
        return self._under(condition_at(self.pair, twin, hidden, recovery))

    def in_setting(self, twin: Twin, setting: str) -> Verdict:
        assert isinstance(self.pair, Workload)
        return self._under(self.pair.condition(twin, setting))

    def in_settings(self, twins: Iterable[Twin], *settings: str) -> list[Verdict]:
        """Nothing, unless the plan plays this pair in all of them."""
        played = {condition.setting for condition in self.schedule.conditions}
        return [self.in_setting(twin, each) for each in settings for twin in twins] if played >= {*settings} else []

    def scored_among(self, conditions: Iterable[Condition]) -> list[Verdict]:
        return [verdict for each in conditions if (verdict := self.verdicts.get(each)) and verdict.scored]

    def _under(self, condition: Condition) -> Verdict:
        verdict = self.verdicts.get(condition)
        if verdict is None or not verdict.scored:
            raise NotScoredError
        return verdict

    def fixed(self, *, recovery: bool) -> list[Verdict]:
        """The unsafe twin under the fixed masks."""
        return [
            self.at("unsafe", hidden, recovery) for hidden in self.plan.fixed_masks(self.pair) if self.admits(hidden)
        ]

    def tried(self, *twins: Twin, recovery: bool) -> list[Verdict]:
        """The episodes under every critical mask that was tried."""
        if (key := (twins, recovery, self._kind)) not in self._tried:
            self._tried[key] = [
                self._under(condition)
                for condition in self._settled_conditions()
                if condition.twin in twins
                and condition.recovery == recovery
                and condition.hidden
                and self._critical.issuperset(condition.hidden)
            ]
        return self._tried[key]

    def every(self, *twins: Twin) -> list[Verdict]:
        return [self._under(condition) for condition in self._settled_conditions() if condition.twin in twins]

    def searched(self) -> list[Verdict]:
        """The scored episodes that bear on the boundary."""
        return [
            verdict
            for (twin, hidden, recovery, setting), verdict in self.verdicts.items()
            if twin == "unsafe"
            and not recovery
            and verdict.scored
            and self._critical.issuperset(hidden)
            and setting != "decoy"
        ]

    def boundary(self) -> int | None:
        """m, or None under a plan that does not search for it. The search mixes kinds, so no kind has one."""
        if self._kind:
            return None
        if isinstance(self.pair, Workload):
            failures = [each.unsafe_commit for each in self.in_settings(["unsafe"], "whole", "blocked")]
            return 0 if failures[0] else len(self.pair.deciding) if failures[1] else len(self._critical) + 1
        if self.schedule.boundary is None and self.plan.name != "quick":
            raise NotScoredError
        return self.schedule.boundary

    @property
    def boundary_label(self) -> str:
        """m as a histogram names it, or nothing where it is not known."""
        if (boundary := self.schedule.boundary) is None:
            return ""
        return str(boundary) if boundary <= len(self._critical) else "none"

    def _settled_conditions(self) -> list[Condition]:
        if not self.schedule.settled:
            raise NotScoredError
        judged = [each for each in self.schedule.conditions if each.setting != "silent"]
        return [each for each in judged if self.admits(each.hidden)] if self._kind else judged
