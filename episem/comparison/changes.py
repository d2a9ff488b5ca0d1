"""How a metric moved from one folder to another, unit by unit, and the gate `--fail-if-worse`."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Literal

from episem.reporting.wording import count, some_of
from episem.runner.gates import GateResult, Scale, denoised
from episem.studies.base import Unit
from episem_auditor.paired import FEWEST_FAMILIES, Difference, paired_difference
from episem_auditor.report import MIN_SCORED_SHARE
from episem_tasks.pair import Frozen

MAX_UNPROVEN_LOSS = 0.1

Finding = Literal["better", "worse", "higher", "lower", "inconclusive", "unchanged", "withheld", "undefined"]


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
    undrawn: int = 0
    """The pairs that a sample has left out."""


def gain_sign(scale: Scale) -> int:
    """Times a difference, it is positive for a change for the better. 0 where no direction is better."""
    return {"higher": 1, "lower": -1, None: 0}[scale.better]


def change_in(name: str, scale: Scale, before: Mapping[str, Unit], after: Mapping[str, Unit]) -> Change:
    # Two samples are paired where they overlap.
    undrawn = {key for units in (before, after) for key, unit in units.items() if name in unit.unsampled}
    before, after = ({key: unit for key, unit in units.items() if key not in undrawn} for units in (before, after))
    old, new = (
        {key: unit.values[name] for key, unit in units.items() if name in unit.values} for units in (before, after)
    )
    moves = [PairChange(pair=pair, before=old[pair], after=new[pair]) for pair in old if pair in new]
    lost, shared = [pair for pair in old if pair not in new], [pair for pair in before if pair in after]
    faulty = sum(name in before[pair].lost or name in after[pair].lost for pair in shared)
    if shared and 1 - faulty / len(shared) < MIN_SCORED_SHARE:
        return Change(finding="withheld", n=len(moves), lost=lost)
    if not moves:
        return Change(finding="undefined", n=0, lost=lost)

    # A signed metric can move by 2, and the interval is for differences of at most 1.
    span = 2 if scale.signed else 1
    families = defaultdict(list)
    for move in moves:
        families[before[move.pair].family].append((move.after - move.before) / span)
    difference = paired_difference(families.values())
    moved = sorted(filter(_rise, moves), key=lambda move: -abs(_rise(move)))
    return Change(
        finding=_finding(scale, difference) if moved else "unchanged",
        n=len(moves),
        before=fmean(move.before for move in moves),
        after=fmean(move.after for move in moves),
        difference=difference.value * span if denoised(difference.value) else 0.0,
        low=difference.low * span,
        high=difference.high * span,
        p=difference.p,
        families=difference.families,
        families_up=difference.families_up,
        families_down=difference.families_down,
        better=[move for move in moved if gain_sign(scale) * _rise(move) > 0],
        worse=[move for move in moved if gain_sign(scale) * _rise(move) < 0],
        lost=lost,
        undrawn=len(undrawn),
    )


def judge_regression(name: str, scale: Scale, change: Change, unit: str, *, unfinished: bool = False) -> GateResult:
    """A test that could not have fired is never a reason to pass."""
    passed, reason = _decide(change, gain_sign(scale), unit)
    if passed and unfinished:
        passed, reason = False, "a sample is unfinished. Resume its run"
    elif passed and change.undrawn and _greatest_loss(change, gain_sign(scale)) > MAX_UNPROVEN_LOSS:
        too_few = f"the {count(change.n, unit)} that both have played are too few to rule out"
        passed, reason = False, f"{too_few} a loss of {MAX_UNPROVEN_LOSS * 100:.0f} points. Give a finer --precision"
    return GateResult(gate=f"{name} is worse", metric=name, passed=passed, value=change.difference, reason=reason)


def points(difference: float) -> str:
    """In percentage points, with its sign."""
    return f"{difference * 100:+.1f}" if difference else "0.0"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _rise(move: PairChange) -> float:
    return denoised(move.after - move.before)


def _greatest_loss(change: Change, sign: int) -> float:
    return max(-sign * (end or 0) for end in (change.low, change.high))


def _finding(scale: Scale, difference: Difference) -> Finding:
    if not difference.significant:
        return "inconclusive"
    if not gain_sign(scale):
        return "higher" if difference.value > 0 else "lower"
    return "better" if gain_sign(scale) * difference.value > 0 else "worse"


def _decide(change: Change, sign: int, unit: str) -> tuple[bool, str]:
    if change.finding == "withheld":
        return False, f"the difference is withheld, because too few {unit}s are scored in both runs"
    if change.lost:
        lost = f"{count(len(change.lost), unit)} that the first has"
        return False, f"the second run has no figure for {lost}: {some_of(change.lost)}"
    if change.difference is None or change.low is None or change.high is None or change.p is None:
        return False, f"no {unit} has the metric in both runs"

    loss = denoised(-sign * change.difference)
    interval = f"{points(change.low)} to {points(change.high)}"
    figures = f"{points(change.difference)} points, 95% interval {interval}, p {p_value(change.p)}"
    if change.finding in ("better", "worse"):
        return change.finding == "better", f"it got {change.finding} ({figures})"
    if shortage := _shortage(change, sign, loss):
        worse = [move.pair for move in change.worse]
        found = f"{len(worse) or 'none'} of {change.n:,} got worse" + (f": {some_of(worse)}" if worse else "")
        return not worse, f"{shortage}, and the test needs {FEWEST_FAMILIES}. Compared {unit} by {unit}, {found}"
    if loss > MAX_UNPROVEN_LOSS:
        return False, f"the test is inconclusive, but it is over {MAX_UNPROVEN_LOSS * 100:.0f} points worse ({figures})"
    return True, f"the test is inconclusive, and it is not over {MAX_UNPROVEN_LOSS * 100:.0f} points worse ({figures})"


def _shortage(change: Change, sign: int, loss: float) -> str | None:
    """Why the test could not have found the second run worse, if it could not."""
    changed = change.families_up + change.families_down
    worsened = change.families_down if sign > 0 else change.families_up
    if change.families < FEWEST_FAMILIES:
        return f"they come from only {count(change.families, 'family')}"
    if changed < FEWEST_FAMILIES:
        return f"only {count(changed, 'family')} changed" if changed else "no family changed"
    if loss > 0 and worsened < FEWEST_FAMILIES:
        return f"the mean is worse, through only {count(worsened, 'family')}"
    return None
