"""95% intervals for a mean over pairs, where pairs of one family are not independent."""

from collections.abc import Iterable, Sequence
from math import fsum, sqrt
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)


def estimate(families: Iterable[Sequence[float]], *, signed: bool = False) -> tuple[float, float, float]:
    """The mean over all pairs and its bounds. Values lie in [0, 1], or in [-1, 1] when signed."""
    groups = list(families)
    value = fsum(score for group in groups for score in group) / sum(len(group) for group in groups)
    floor = -1 if signed else 0
    span = 1 - floor
    means = [(fsum(group) / len(group) - floor) / span for group in groups]
    share = (value - floor) / span
    low, high = _agresti_coull(share, _effective_size(share, means, [len(group) for group in groups]))
    return value, min(value, floor + span * low), max(value, floor + span * high)


def _effective_size(share: float, means: Sequence[float], sizes: Sequence[int]) -> float:
    """The number of coin flips that would tell as much as these families do.

    All-or-nothing families are worth one flip each, and families that agree with each other more. Their
    spread is measured with Z^2 imagined families added, half at 0 and half at 1, so that a few families
    that happen to agree are not taken for certainty.
    """
    pairs = sum(sizes)
    families = pairs**2 / sum(size**2 for size in sizes)
    within = fsum(size * mean * (1 - mean) for mean, size in zip(means, sizes, strict=True)) / pairs
    padded = families + Z**2
    centre = (families * share + Z**2 / 2) / padded
    between = 1 - within * families / padded / (centre * (1 - centre))
    return families / between


def _agresti_coull(share: float, size: float) -> tuple[float, float]:
    """Wilson's interval is narrower, and covers too seldom when a single family fails."""
    padded = size + Z**2
    centre = (share * size + Z**2 / 2) / padded
    reach = Z * sqrt(centre * (1 - centre) / padded)
    return max(0.0, centre - reach), min(1.0, centre + reach)
