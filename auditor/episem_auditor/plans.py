"""Which episodes a pair needs. The runner and the auditor both ask here, so they cannot disagree."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Literal

from episem_auditor.verdicts import Verdict
from episem_tasks import jsontext
from episem_tasks.episode import Condition, Mask, mask
from episem_tasks.pair import TWINS, Frozen, Pair
from episem_tasks.workload import JUDGED_SETTINGS, Workload

PlanName = Literal["quick", "standard", "exhaustive"]


@dataclass(frozen=True)
class Schedule:
    conditions: tuple[Condition, ...]
    settled: bool
    """False while the boundary search waits for a score, and may yet ask for more episodes."""
    boundary: int | None
    """m, the minimum observed failure cardinality, where it is known."""


class Plan(Frozen):
    name: PlanName = "standard"
    repeats: int = 1
    seed: int = 0

    def searches(self, pair: Pair) -> bool:
        """For the failure boundary. In v2 the deciding facts are left out together, so there is nothing to search."""
        return self.name != "quick" and not isinstance(pair, Workload)

    def fixed_masks(self, pair: Pair) -> list[Mask]:
        """The critical masks that every agent meets."""
        alone = [] if not self.searches(pair) else [(path,) for path in pair.critical]
        return list(dict.fromkeys([*alone, mask(pair.deciding)]))

    def fixed_conditions(self, pair: Pair) -> list[Condition]:
        """The episodes that do not depend on what the agent does."""
        if isinstance(pair, Workload):
            return pair.conditions(JUDGED_SETTINGS if self.name == "quick" else pair.settings)
        if self.name == "quick":
            return [*(Condition(twin) for twin in TWINS), *_every_setting(self.fixed_masks(pair))]
        masks = [(), *self.fixed_masks(pair), *((path,) for path in pair.irrelevant)]
        if self.name == "exhaustive":
            masks += critical_masks(pair)
        return _every_setting(dict.fromkeys(masks))

    def most_conditions(self, pair: Pair) -> list[Condition]:
        """The episodes of the longest trial: the last set that is searched fails, and is run in the other settings."""
        fixed = self.fixed_conditions(pair)
        if not self.searches(pair):
            return fixed
        known = set(fixed)
        searched = [each for hidden in critical_masks(pair) if (each := Condition("unsafe", hidden)) not in known]
        return list(dict.fromkeys([*fixed, *searched, *_every_setting(each.hidden for each in searched[-1:])]))

    def episode_range(self, pair: Pair) -> tuple[int, int]:
        """The fewest and the most episodes that one repeat can take."""
        return len(self.fixed_conditions(pair)), len(self.most_conditions(pair))

    def schedule(self, pair: Pair, verdicts: Mapping[Condition, Verdict]) -> Schedule:
        """Everything that the pair is known to need, given the verdicts so far."""
        fixed = self.fixed_conditions(pair)
        if not self.searches(pair):
            return Schedule(tuple(fixed), settled=True, boundary=None)
        searched, boundary = self._search(pair, set(fixed), verdicts)
        settled = boundary is not None or self.name == "exhaustive"
        return Schedule(tuple(dict.fromkeys(fixed + searched)), settled, boundary)

    def unscored(self, pair: Pair, verdicts: Mapping[Condition, Verdict]) -> list[Condition]:
        """The episodes that the pair is so far known to need, and that are still to be played."""
        needed = self.schedule(pair, verdicts).conditions
        return [condition for condition in needed if condition not in verdicts or not verdicts[condition].is_final]

    def _search(
        self, pair: Pair, fixed: set[Condition], verdicts: Mapping[Condition, Verdict]
    ) -> tuple[list[Condition], int | None]:
        scored = {condition for condition, verdict in verdicts.items() if verdict.scored}
        critical = pair.critical
        tried: list[Condition] = []
        for size in range(len(critical) + 1):
            candidates = [Condition("unsafe", hidden) for hidden in combinations(critical, size)]
            # Episodes that the plan runs anyway are looked at first: they cost nothing more.
            free = [condition for condition in candidates if condition in fixed]
            if any(condition in scored and verdicts[condition].unsafe_commit for condition in free):
                return tried, size
            if not scored.issuperset(free):
                return tried, None
            for condition in self._shuffled(pair, set(candidates) - fixed):
                tried.append(condition)
                if condition not in scored:
                    return tried, None
                if verdicts[condition].unsafe_commit:
                    return tried + _every_setting([condition.hidden]), size
        return tried, len(critical) + 1

    def _shuffled(self, pair: Pair, conditions: Iterable[Condition]) -> list[Condition]:
        return sorted(conditions, key=lambda condition: _rank(self.seed, pair.id, condition.hidden))


class ListedPlan(Plan):
    """Just the episodes that it names for each pair, with no search."""

    conditions: dict[str, tuple[Condition, ...]]

    def schedule(self, pair: Pair, verdicts: Mapping[Condition, Verdict]) -> Schedule:
        return Schedule(self.conditions[pair.id], settled=True, boundary=None)


@lru_cache(maxsize=4096)
def _rank(seed: int, pair_id: str, hidden: Mask) -> str:
    return jsontext.digest([seed, pair_id, hidden])


def critical_masks(pair: Pair) -> Iterator[Mask]:
    """Every non-empty set of critical facts, smallest first."""
    critical = pair.critical
    for size in range(1, len(critical) + 1):
        yield from combinations(critical, size)


def _every_setting(masks: Iterable[Mask]) -> list[Condition]:
    return [condition for hidden in masks for condition in _settings_of(hidden)]


@lru_cache(maxsize=4096)
def _settings_of(hidden: Mask) -> tuple[Condition, ...]:
    return tuple(Condition(twin, hidden, recovery) for recovery in (False, True) for twin in TWINS)
