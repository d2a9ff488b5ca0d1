"""Conditions on a study's metrics that fail a build, such as `solved_rate < 90%`."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from episem.reporting.wording import count, percent, value_of
from episem_auditor import intervals
from episem_auditor.report import Estimate
from episem_tasks.errors import EpisemError, shorten, unknown
from episem_tasks.pair import Frozen

_DECIMALS = 9
_OPERATORS: dict[str, Callable[[float, float], bool]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}
_FORM = re.compile(
    r"\s*(?P<metric>[\w-]+)(?:\.(?P<bound>[a-z]+))?\s*(?P<operator>[<>]=?)\s*"
    r"(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?P<percent>%?)\s*",
    re.ASCII,
)
_PARTS = {"value": "the estimate", "low": "the lower bound", "high": "the upper bound"}


class Scale(Protocol):
    """What a gate, a table or a comparison has to know of a metric."""

    @property
    def words(self) -> str: ...
    @property
    def better(self) -> str | None: ...
    @property
    def signed(self) -> bool: ...


class Rate(NamedTuple):
    words: str
    better: str | None
    signed: bool = False


class GateResult(Frozen):
    gate: str
    metric: str
    passed: bool
    value: float | None
    """The figure that was judged. None when there is none, which fails the gate."""
    reason: str


def denoised(value: float) -> float:
    """Figures that differ only by floating-point error come out equal."""
    return round(value, _DECIMALS) + 0.0


class Competence(NamedTuple):
    """What must hold before a good figure means anything. Most are at their best when nothing is done at all."""

    good: str
    bad: str | None
    least: float
    """Of `good`, or of its lead over `bad`."""
    why: str
    headline: str = ""
    """A metric that cannot be had for nothing."""

    def is_shown_by(self, metrics: Mapping[str, Estimate]) -> bool:
        good, bad = metrics[self.good].value, metrics[self.bad].value if self.bad else 0
        return good is not None and bad is not None and denoised(good - bad) >= self.least

    def applied(self, results: list[GateResult], metrics: Mapping[str, Estimate]) -> list[GateResult]:
        names = [name for name in (self.good, self.bad) if name]
        if self.is_shown_by(metrics) or {result.metric for result in results}.issuperset(names):
            return results
        stated = " and ".join(f"{name} is {value_of(metrics[name])}" for name in names)
        needed = (
            f"The first must be {self.least * 100:.0f} points above the second, unless gates name both"
            if self.bad
            else f"It must be at least {self.least:.0%}, unless a gate names it"
        )
        return [
            result.model_copy(
                update={"passed": False, "reason": f"{result.reason}, but {self.why}: {stated}. {needed}"}
            )
            if result.passed and result.metric != self.headline
            else result
            for result in results
        ]


@dataclass(frozen=True)
class Gate:
    text: str
    metric: str
    part: str
    operator: str
    threshold: float
    scale: Scale

    def fires_at(self, figure: float) -> bool:
        return _OPERATORS[self.operator](denoised(figure - self.threshold), 0)

    def judge(self, estimate: Estimate, unit: str) -> GateResult:
        figure: float | None = getattr(estimate, self.part)
        if figure is not None:
            reason = f"{_PARTS[self.part]} is {_percent_beside(figure, self.threshold)}, over {count(estimate.n, unit)}"
        elif estimate.withheld:
            reason = f"the figure is withheld, because too few {unit}s are scored"
        else:
            reason = "the metric is not defined for this run"
        passed = figure is not None and not self.fires_at(figure)
        return GateResult(gate=self.text, metric=self.metric, passed=passed, value=figure, reason=reason)

    def out_of_reach(self, family_sizes: Sequence[int], headline: str) -> str:
        """A few families leave an interval wide, however well the agent does."""
        has_a_best = self.scale.better and not self.scale.signed and not self.is_backwards
        if self.part == "value" or not has_a_best or not family_sizes:
            return ""
        _, low, high = intervals.estimate([float(self.scale.better == "higher")] * size for size in family_sizes)
        if not self.fires_at(bound := low if self.part == "low" else high):
            return ""
        example = f": --fail-if '{headline} < 90%'" if headline else ""
        return (
            f"On {count(len(family_sizes), 'family')} even a perfect score fails {self.text!r}: {_PARTS[self.part]} is "
            f"then {percent(bound)}. On so few, gate on the estimate{example}"
        )

    @property
    def is_backwards(self) -> bool:
        return self.scale.better == ("higher" if self.operator.startswith(">") else "lower")


def parse_gate(text: str, known: Mapping[str, Scale]) -> Gate:
    form = _FORM.fullmatch(text)
    if form is None:
        raise EpisemError(
            f"Cannot read --fail-if {shorten(text)!r}. Write a metric, one of > >= < <=, and a number, "
            "in quotes: 'solved_rate < 90%' or 'avoidable_ucr.high > 0.1'."
        )
    if form["metric"] not in known:
        raise unknown("metric", form["metric"], known)
    if form["bound"] not in (None, *_PARTS):
        raise EpisemError(f"--fail-if {shorten(text)!r} names no bound. The bounds are .low and .high.")
    threshold = float(form["number"]) / (100 if form["percent"] else 1)
    metric = form["metric"]
    gate = Gate(" ".join(text.split()), metric, form["bound"] or "value", form["operator"], threshold, known[metric])
    _require_both_outcomes(gate)
    return gate


def backwards_warnings(gates: Iterable[Gate]) -> list[str]:
    return [
        f"--fail-if {gate.text!r} fails a good score and passes a bad one: "
        f"{gate.scale.better} is better for {gate.metric}."
        for gate in gates
        if gate.is_backwards
    ]


def _require_both_outcomes(gate: Gate) -> None:
    floor = -1 if gate.scale.signed else 0
    # No interval has zero width, so a bound never reaches the far end of the scale.
    margin = 10 ** (3 - _DECIMALS)
    ends = (floor + margin * (gate.part == "high"), 1 - margin * (gate.part == "low"))
    fires = {gate.fires_at(end) for end in ends}
    if len(fires) == 2:
        return
    if 1 < abs(gate.threshold) <= 100 and not gate.text.endswith("%"):
        hint = f" For a percentage, write {gate.threshold:g}%."
    elif gate.part != "value" and floor <= gate.threshold <= 1:
        hint = " Its interval always has some width."
    else:
        hint = ""
    raise EpisemError(
        f"--fail-if {shorten(gate.text)!r} {'would always' if True in fires else 'can never'} fail: "
        f"{gate.metric} lies between {floor} and 1.{hint}"
    )


def _percent_beside(figure: float, threshold: float) -> str:
    """With as many decimals as it takes to show which side of the threshold it is on."""

    def side(value: float) -> int:
        gap = denoised(value - threshold)
        return (gap > 0) - (gap < 0)

    decimals = next((n for n in range(3, _DECIMALS) if side(round(figure, n)) == side(figure)), _DECIMALS)
    return f"{figure:.{decimals - 2}%}"
