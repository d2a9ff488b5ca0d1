"""Whether two runs differ on the same pairs, where pairs of one family are not independent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, fsum, gcd, log2
from operator import add

from episem_auditor import intervals

LEVEL = 0.05
FEWEST_FAMILIES = ceil(log2(2 / LEVEL))
"""With k families that moved one way, p is at least 2 / 2^k, whatever the other families did."""

# Every number up to 16 divides it, so the shares that metrics take become whole numbers and ties stay ties.
_STEPS_IN_ONE = 720_720
_MOST_STEPS = 20_000


@dataclass(frozen=True)
class Difference:
    """The mean difference over all pairs, with its 95% interval and two-sided p."""

    value: float
    low: float
    high: float
    p: float
    families: int
    families_up: int
    families_down: int

    @property
    def significant(self) -> bool:
        return self.p <= LEVEL


def paired_difference(families: Iterable[Sequence[float]]) -> Difference:
    """Takes each family's per-pair differences, which lie in [-1, 1]."""
    groups = list(families)
    totals = [round(fsum(group) * _STEPS_IN_ONE) for group in groups]
    value, low, high = intervals.estimate(groups, signed=True)
    up, down = sum(total > 0 for total in totals), sum(total < 0 for total in totals)
    return Difference(value, low, high, _sign_flip_p(totals), len(groups), up, down)


def _sign_flip_p(totals: Sequence[int]) -> float:
    """Of all the ways to swap the two runs within whole families, the share that differ at least as much."""
    steps = _on_a_small_grid([total for total in totals if total])
    lesser_side = min(sum(step for step in steps if step > 0), -sum(step for step in steps if step < 0))
    # ways[s] counts the sets of families whose sizes add up to s.
    ways = [1] + [0] * lesser_side
    for size in map(abs, steps):
        ways[size:] = map(add, ways[size:], ways)
    return min(1.0, 2 * sum(ways) / (1 << len(steps)))


def _on_a_small_grid(totals: Sequence[int]) -> list[int]:
    """The rounding is blind to signs, so the test on the rounded totals is still exact."""
    step = max(gcd(*totals), sum(map(abs, totals)) / _MOST_STEPS)
    return [max(1, round(abs(total) / step)) * (1 if total > 0 else -1) for total in totals]
