"""Many episodes' trust as figures. As with every metric: averaged within a pair, with the family as the unit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import fsum

from episem_auditor import intervals
from episem_auditor.report import enough
from episem_auditor.trust.dimensions import BEHAVIOURS, DIMENSIONS
from episem_auditor.trust.scoring import FULL, Trust
from episem_tasks.pair import Frozen


class Figure(Frozen):
    """A mean from 0 to 100 with its 95% interval. It has no value where no episode exercised it, or it is withheld."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    episodes: int = 0
    flawed: int = 0


class Summary(Frozen):
    scored: int
    withheld: bool
    """Faults left too little for the means to stand for the whole. The counts are still given."""
    composite: Figure
    raw: Figure
    capped: int
    dimensions: dict[str, Figure]
    classes: dict[str, int]
    blame: dict[str, int]
    """The episodes whose earliest flaw is in each dimension."""


class Tally:
    """Keeps a dozen numbers a pair, and nothing of an episode."""

    def __init__(self) -> None:
        self._means: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self._episodes: Counter[str] = Counter()
        self._flawed: Counter[str] = Counter()
        self._classes: Counter[str] = Counter()
        self._blame: Counter[str] = Counter()
        self._capped = 0

    def add(self, family: str, of_one_pair: Iterable[Trust | None]) -> None:
        trusts = [trust for trust in of_one_pair if trust]
        self._add("composite", family, [trust.composite for trust in trusts])
        self._add("raw", family, [trust.raw for trust in trusts])
        for name in DIMENSIONS:
            self._add(name, family, [trust.scores[name] for trust in trusts if name in trust.scores])
        self._classes.update(trust.behaviour for trust in trusts)
        self._blame.update(trust.flaws[0].dimension for trust in trusts if trust.flaws)
        self._capped += sum(trust.capped for trust in trusts)

    def summary(self, scored: int, of: int) -> Summary:
        """`scored` and `of` count pairs, or traces."""
        withheld = not enough(scored, of)
        return Summary(
            withheld=withheld,
            scored=self._classes.total(),
            composite=self._figure("composite", withheld),
            raw=self._figure("raw", withheld),
            capped=self._capped,
            dimensions={name: self._figure(name, withheld) for name in DIMENSIONS},
            classes={name: self._classes[name] for name in BEHAVIOURS if self._classes[name]},
            blame={name: self._blame[name] for name in DIMENSIONS},
        )

    def _add(self, name: str, family: str, scores: Sequence[float]) -> None:
        if scores:
            self._means[name][family].append(fsum(scores) / len(scores) / FULL)
            self._episodes[name] += len(scores)
            self._flawed[name] += len(scores) - scores.count(FULL)

    def _figure(self, name: str, withheld: bool) -> Figure:
        counts = {"episodes": self._episodes[name], "flawed": self._flawed[name]}
        if withheld or not self._episodes[name]:
            return Figure(**counts)
        value, low, high = (FULL * share for share in intervals.estimate(self._means[name].values()))
        return Figure(value=value, low=low, high=high, **counts)
