"""What the first part of a list, in a random order, says of its mean. Values lie in [0, 1]."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from math import fsum, sqrt

from episem_tasks import jsontext
from episem_tasks.pair import Pair

Z = 2.0
"""A little over the usual 1.96, which makes up for stopping at a moment that the values choose."""
ODDS = 20

_STEP = 10
_STAKES = (0.2, 0.5, 0.99, 0.99)
"""Shares of its wealth, for four bettors. Two are bold, since a perfect score is the usual way to pass."""


def sample_order(pairs: Iterable[Pair], seed: int) -> list[Pair]:
    """Each world's families, and each family's pairs, are spaced evenly. Every pair is as likely to come early."""
    worlds: dict[str, dict[str, list[Pair]]] = defaultdict(lambda: defaultdict(list))
    for pair in sorted(pairs, key=lambda pair: pair.id):
        worlds[pair.world][pair.family_id].append(pair)
    draws, places = count(), dict[float, Pair]()

    def draw() -> float:
        return int(jsontext.digest(["sample", seed, next(draws)])[:13], 16) / 16**13

    def spaced(size: int, start: float) -> list[float]:
        return sorted(((rank + start) / size for rank in range(size)), key=lambda _: draw())

    for families in worlds.values():
        for members, start in zip(families.values(), spaced(len(families), draw()), strict=True):
            places |= zip(spaced(len(members), start), members, strict=True)
    return [places[place] for place in sorted(places)]


def looks(total: int) -> Iterator[int]:
    """The sizes at which a sample may stop. They depend on nothing that is played, so neither on timing."""
    size = _STEP
    while size < total:
        yield size
        size += max(_STEP, size // 20)
    yield total


def margin(values: Sequence[float], total: int) -> float:
    """How far the mean of all `total` values may lie from that of these, at 95%.

    Two imagined values at each end keep a few that happen to agree from passing for certainty.
    """
    padded = [*values, 0, 0, 1, 1]
    centre = fsum(padded) / len(padded)
    variance = fsum((value - centre) ** 2 for value in padded) / len(padded)
    return Z * sqrt(variance / len(padded) * max(0, 1 - len(values) / total))


def is_shown_above(values: Sequence[float], total: int, threshold: float) -> bool:
    """Whether the mean of all is above the threshold. If it is not, the chance of ever saying so is 1 in ODDS.

    It bets on each value being above what the rest would have to average, and wins ODDS times its stake only
    if they are. So it may be asked after every value.
    """
    owed, wealths = threshold * total, [1.0] * len(_STAKES)
    for seen, value in enumerate(values):
        fair, owed = owed / (total - seen), owed - value
        if owed < -1e-9:
            return True
        if fair > 0:
            wealths = [
                wealth * (1 + stake * (value / fair - 1)) for wealth, stake in zip(wealths, _STAKES, strict=True)
            ]
        if fsum(wealths) / len(wealths) >= ODDS:
            return fsum(values) / len(values) > threshold
    return False
