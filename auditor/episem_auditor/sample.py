"""A run that plays its pairs in a seeded order, and stops when it knows enough.

All of it follows from the verdicts, so the runner and the auditor agree, and an interruption changes nothing.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from episem_auditor import headline, sequential
from episem_auditor.headline import HeadlinePlan
from episem_auditor.metrics import mean
from episem_auditor.plans import Plan
from episem_auditor.report import Sampled, enough
from episem_auditor.trial import Trial
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Condition
from episem_tasks.pair import Frozen, Pair

Known = Callable[[Pair, int], Mapping[Condition, Verdict]]


class Threshold(Frozen):
    """A gate, as far as sampling has to know it."""

    figure: str
    value: float
    fails_above: bool
    minus: str | None = None
    """The gate is on the figure less this one."""

    @property
    def figures(self) -> list[str]:
        return [self.figure, *filter(None, [self.minus])]


class Sampling(Frozen):
    precision: float | None = None
    """In points. None for a run of the whole plan that its budget cut short."""
    thresholds: tuple[Threshold, ...] = ()


class _Series(NamedTuple):
    """One figure, over the longest start of the order that is played and ends at a look."""

    reach: int
    values: dict[str, float]
    """By pair, in order."""
    lost: int
    total: int
    """The pairs of the whole run that enter it."""

    @property
    def margin(self) -> float | None:
        if not self.values or not enough(len(self.values), len(self.values) + self.lost):
            return None
        return sequential.margin(list(self.values.values()), self.total - self.lost)


class Sample:
    def __init__(self, pairs: Iterable[Pair], plan: Plan, sampling: Sampling, known: Known) -> None:
        self.sampling, self._plan, self._known = sampling, plan, known
        self._order = sequential.sample_order(pairs, plan.seed)
        self._places = {pair.id: place for place, pair in enumerate(self._order)}
        self._looks = list(sequential.looks(len(self._order)))
        self._values: dict[tuple[str, str], float | None] = {}
        """Of the pairs that are played for a figure."""
        self._entering = {
            figure: own
            for figure in headline.figures_of(self._order[0])
            if (own := [pair for pair in self._order if headline.needed(figure, pair, plan, {})])
        }

    def refresh(self, pair: Pair) -> None:
        """After another of the pair's episodes has been played."""
        self.__dict__.pop("_series", None)
        for figure in self._entering:
            self._values.pop((figure, pair.id), None)

    def next_plan(self) -> HeadlinePlan | None:
        """What takes the open figures to the next look. None once there is no more to learn."""
        if not (figures := self._open()):
            return None
        reach = min(self._series[figure].reach for figure in figures)
        look = next(each for each in self._looks if each > reach)
        return self._plan_for({figure: range(self._series[figure].reach, look) for figure in figures})

    def plan_so_far(self) -> HeadlinePlan:
        """Played again, it mends the sample's faults."""
        return self._plan_for({figure: range(series.reach) for figure, series in self._series.items()})

    def plan_at_the_extreme(self, *, most: bool) -> HeadlinePlan:
        """For an agent that is always right, or one that is right half the time."""

        def suffices(figure: str, look: int) -> bool:
            size = sum(self._places[pair.id] < look for pair in self._entering[figure])
            values = [float(most and place % 2) for place in range(size)]
            return 100 * sequential.margin(values, len(self._entering[figure])) <= (self.sampling.precision or 0)

        if self.sampling.thresholds:
            return self._plan_for(dict.fromkeys(self._gated, range(self._looks[-1 if most else 0])))
        return self._plan_for(
            {each: range(next(look for look in self._looks if suffices(each, look))) for each in self._entering}
        )

    def trials(self, pair: Pair) -> list[Trial]:
        reached = (figure for figure, series in self._series.items() if self._places[pair.id] < series.reach)
        return self._trials(pair, [figure for figure in reached if headline.needed(figure, pair, self._plan, {})])

    def value_of(self, figure: str, pair: Pair) -> float | None:
        return headline.value_of(figure, self._trials(pair, [figure]))

    def mean_of(self, figure: str) -> float | None:
        return mean(self._series[figure].values.values())

    @property
    def has_a_figure(self) -> bool:
        return any(series.margin is not None for series in self._series.values())

    def is_decided(self, threshold: Threshold) -> bool:
        return self._fails(threshold) is not None

    def summary(self) -> Sampled:
        return Sampled(
            precision=self.sampling.precision,
            for_gates=bool(self.sampling.thresholds),
            of=len(self._order),
            reached=self.sampling.precision is not None and not self._open(),
            margins={figure: series.margin for figure, series in self._series.items()},
        )

    @cached_property
    def _series(self) -> dict[str, _Series]:
        return {figure: self._read(figure, pairs) for figure, pairs in self._entering.items()}

    @property
    def _gated(self) -> list[str]:
        return list(
            dict.fromkeys(
                figure for each in self.sampling.thresholds for figure in each.figures if figure in self._entering
            )
        )

    def _read(self, figure: str, pairs: Sequence[Pair]) -> _Series:
        played = next((self._places[pair.id] for pair in pairs if not self._is_played(figure, pair)), len(self._order))
        reach = max((look for look in self._looks if look <= played), default=0)
        found = {pair.id: self._values[figure, pair.id] for pair in pairs if self._places[pair.id] < reach}
        values = {pair: value for pair, value in found.items() if value is not None}
        return _Series(reach, values, len(found) - len(values), len(pairs))

    def _is_played(self, figure: str, pair: Pair) -> bool:
        if (figure, pair.id) not in self._values:
            every = (self._known(pair, repeat) for repeat in range(self._plan.repeats))
            if not all(each in known for known in every for each in headline.needed(figure, pair, self._plan, known)):
                return False
            self._values[figure, pair.id] = self.value_of(figure, pair)
        return True

    def _trials(self, pair: Pair, figures: list[str]) -> list[Trial]:
        def trial(known: Mapping[Condition, Verdict]) -> Trial:
            wanted = {each for figure in figures for each in headline.needed(figure, pair, self._plan, known)}
            return Trial(pair, self._plan, known).in_a_sample(figures, wanted)

        return [trial(self._known(pair, repeat)) for repeat in range(self._plan.repeats)]

    def _open(self) -> list[str]:
        unfinished = [figure for figure, series in self._series.items() if series.reach < len(self._order)]
        if not self.sampling.thresholds:
            precision = (self.sampling.precision or 0) / 100
            return [each for each in unfinished if (margin := self._series[each].margin) is None or margin > precision]
        # A gate that is a look ahead, as after an interruption, waits for the others.
        failing = {each: self._fails(each) for each in self.sampling.thresholds}
        waiting = [
            figure for each in failing if failing[each] is None for figure in each.figures if figure in unfinished
        ]
        reach = min((self._series[figure].reach for figure in waiting), default=0)
        has_failed = any(fails and self._series[each.figure].reach <= reach for each, fails in failing.items())
        return [] if has_failed else list(dict.fromkeys(waiting))

    def _fails(self, threshold: Threshold) -> bool | None:
        """None while the sample cannot tell."""
        if not self._series.keys() >= set(threshold.figures):
            return None
        series, level = self._series[threshold.figure], threshold.value
        values = series.values
        if threshold.minus:
            others, level = self._series[threshold.minus].values, (level + 1) / 2
            values = {pair: (value - others[pair] + 1) / 2 for pair, value in values.items() if pair in others}
        if series.margin is None or not values:
            return None
        seen, total = list(values.values()), series.total - series.lost
        if all(self._series[figure].reach == len(self._order) for figure in threshold.figures):
            gap = sum(seen) / len(seen) - level
            return gap > 0 if threshold.fails_above else gap < 0
        if sequential.is_shown_above(seen, total, level):
            return threshold.fails_above
        is_below = sequential.is_shown_above([1 - each for each in seen], total, 1 - level)
        return not threshold.fails_above if is_below else None

    def _plan_for(self, places: Mapping[str, range]) -> HeadlinePlan:
        figures = {
            pair.id: own
            for place, pair in enumerate(self._order)
            if (own := [figure for figure, among in places.items() if place in among])
        }
        return HeadlinePlan(repeats=self._plan.repeats, whole=self._plan, figures=figures)
