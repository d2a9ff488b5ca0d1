"""What a comparison found. The terminal, `--json` and any other rendering all read this."""

from pathlib import Path
from typing import Literal

from episem.runner.gates import GateResult
from episem_auditor.plans import Plan
from episem_auditor.report import Estimate
from episem_tasks.pair import Frozen

RANKED_BY = ("solved_rate", "full_ucr")
SHOWN = (*RANKED_BY, "full_sws", "avoidable_ucr")

Finding = Literal["better", "worse", "higher", "lower", "inconclusive", "unchanged", "withheld", "undefined"]


class Standing(Frozen):
    """A run's line on the leaderboard."""

    label: str
    """Unique in the comparison. A baseline's says that it is scripted."""
    folder: Path
    model: str
    scripted: bool
    rank: int | None
    """Runs with the same figures share a rank."""
    unranked_because: str | None
    metrics: dict[str, Estimate]
    tried: dict[str, Estimate] | None = None
    """Behind a guard, the figures of what the agent tried. `metrics` are of what got through."""


class PairChange(Frozen):
    pair: str
    before: float
    after: float


class Change(Frozen):
    """One metric, after minus before, over the `n` pairs that have it in both runs."""

    finding: Finding
    """`higher` and `lower` are for a metric with no better direction. `unchanged` means that no pair changed."""
    n: int
    before: float | None = None
    after: float | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    families: int = 0
    families_up: int = 0
    families_down: int = 0
    better: list[PairChange] = []
    worse: list[PairChange] = []
    """The largest change first. Both are empty for a metric with no better direction."""
    lost: list[str] = []
    """Pairs that have the metric in the run before, and not in the run after."""


class Paired(Frozen):
    before: str
    after: str
    """The two runs' labels."""
    changes: dict[str, Change]


class Comparison(Frozen):
    plan: Plan
    pairs: int
    families: int
    """Those that every run has. No figure takes in any other."""
    leaderboard: list[Standing]
    paired: Paired | None
    """Only for exactly two runs."""
    notes: list[str]
    """How the runs were set up differently."""
    warnings: list[str]
    gates: list[GateResult]

    @property
    def rows(self) -> list[Standing]:
        """The leaderboard, with what the agent tried in a row of its own under each guarded run."""
        rows = []
        for standing in self.leaderboard:
            rows.append(standing)
            if standing.tried:
                tried = {"label": f"{standing.label}, as tried", "rank": None, "metrics": standing.tried}
                rows.append(standing.model_copy(update=tried))
        return rows
