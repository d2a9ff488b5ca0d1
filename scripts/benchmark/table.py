"""The rows, whether each meets its target, and the Markdown that shows them."""

import math
import operator
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

_COMPARISONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}
_HEADINGS = ("measure", "episem", "against", "ratio", "target", "met")


@dataclass(frozen=True)
class Target:
    """`at least` bounds how many times smaller our figure is, `at most` how many times larger, `under` the figure."""

    kind: Literal["at least", "at most", "under"]
    bound: float


@dataclass(frozen=True)
class Row:
    measure: str
    unit: str
    ours: float
    against: str
    theirs: float
    target: Target | None = None

    @property
    def shows_growth(self) -> bool:
        return self.target is not None and self.target.kind == "at most"

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs if self.shows_growth else self.theirs / self.ours

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        judged = self.ours if self.target.kind == "under" else self.ratio
        return bool(_COMPARISONS[self.target.kind](judged, self.target.bound))

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"ratio": self.ratio, "met": self.met}


@dataclass
class Findings:
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    raw: dict[str, Any] = field(default_factory=dict)


def markdown(rows: Sequence[Row]) -> str:
    lines = [_HEADINGS, ("---", "--:", "---", "--:", "---", "---"), *map(_cells, rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(row: Row) -> tuple[str, ...]:
    return (
        row.measure,
        _figure(row.ours, row.unit),
        f"{row.against}: {_figure(row.theirs, row.unit)}",
        _ratio(row),
        _target(row),
        {True: "yes", False: "**no**", None: ""}[row.met],
    )


def _figure(value: float, unit: str) -> str:
    decimals = 0 if isinstance(value, int) else max(0, 2 - math.floor(math.log10(value)))
    return f"{value:,.{decimals}f} {unit}".strip()


def _ratio(row: Row) -> str:
    """Rounded against us, so that a near miss never reads as the target."""
    hundredths = round(100 * row.ratio, 9)
    if row.shows_growth:
        return f"{math.ceil(hundredths) / 100:,.2f} times as much"
    if row.ratio < 1:
        return f"{math.ceil(round(100 / row.ratio, 9)) / 100:,.2f} times as much"
    return f"{math.floor(hundredths) / 100:,.2f} times less"


def _target(row: Row) -> str:
    match row.target:
        case None:
            return ""
        case Target("under", bound):
            return f"under {bound:g} {row.unit}"
        case Target("at least", 1):
            return "no more"
        case Target(kind, bound):
            return f"{kind} {bound:g} times {'as much' if row.shows_growth else 'less'}"
