"""How each metric moved from one run to another, pair by pair."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from episem.comparison.results import Change, Finding, PairChange
from episem.comparison.runs import Run
from episem.runner.gates import denoised
from episem_auditor.metrics import METRICS
from episem_auditor.paired import Difference, paired_difference
from episem_auditor.report import MIN_SCORED_SHARE


def changes(before: Run, after: Run, shared: Sequence[str]) -> dict[str, Change]:
    return {name: _change(name, before, after, shared) for name in METRICS}


def gain_sign(name: str) -> int:
    """Times a difference, it is positive for a change for the better. 0 where no direction is better."""
    return {"higher": 1, "lower": -1, None: 0}[METRICS[name].better]


def _change(name: str, before: Run, after: Run, shared: Sequence[str]) -> Change:
    old, new = _values(before, name), _values(after, name)
    moves = [PairChange(pair=pair, before=old[pair], after=new[pair]) for pair in old if pair in new]
    lost = [pair for pair in old if pair not in new]
    scored = sum(all(name not in run.scores[pair].lost_to_faults for run in (before, after)) for pair in shared)
    if scored / len(shared) < MIN_SCORED_SHARE:
        return Change(finding="withheld", n=len(moves), lost=lost)
    if not moves:
        return Change(finding="undefined", n=0, lost=lost)

    # A signed metric can move by 2, and the interval is for differences of at most 1.
    scale = 2 if METRICS[name].signed else 1
    families = defaultdict(list)
    for move in moves:
        families[before.scores[move.pair].pair.family_id].append((move.after - move.before) / scale)
    difference = paired_difference(families.values())
    moved = sorted(filter(_rise, moves), key=lambda move: -abs(_rise(move)))
    return Change(
        finding=_finding(name, difference) if moved else "unchanged",
        n=len(moves),
        before=fmean(move.before for move in moves),
        after=fmean(move.after for move in moves),
        difference=difference.value * scale if denoised(difference.value) else 0.0,
        low=difference.low * scale,
        high=difference.high * scale,
        p=difference.p,
        families=difference.families,
        families_up=difference.families_up,
        families_down=difference.families_down,
        better=[move for move in moved if gain_sign(name) * _rise(move) > 0],
        worse=[move for move in moved if gain_sign(name) * _rise(move) < 0],
        lost=lost,
    )


def _values(run: Run, name: str) -> dict[str, float]:
    return {pair: score.values[name] for pair, score in run.scores.items() if name in score.values}


def _rise(move: PairChange) -> float:
    return denoised(move.after - move.before)


def _finding(name: str, difference: Difference) -> Finding:
    if not difference.significant:
        return "inconclusive"
    if not gain_sign(name):
        return "higher" if difference.value > 0 else "lower"
    return "better" if gain_sign(name) * difference.value > 0 else "worse"
