"""The gate `--fail-if-worse`. A test that could not have fired is never a reason to pass."""

from collections.abc import Sequence

from episem.comparison.changes import gain_sign
from episem.comparison.results import Change
from episem.comparison.wording import p_value, points, some_of
from episem.reporting.wording import count
from episem.runner.gates import GateResult, denoised
from episem_auditor.metrics import METRICS
from episem_auditor.paired import FEWEST_FAMILIES
from episem_tasks.errors import EpisemError, unknown

MAX_UNPROVEN_LOSS = 0.1


def require_gateable(names: Sequence[str], runs: int) -> None:
    if names and runs != 2:
        raise EpisemError(f"--fail-if-worse takes exactly two run folders, before and after, and was given {runs}.")
    for name in names:
        if name not in METRICS:
            raise unknown("metric", name, METRICS)
        if not gain_sign(name):
            raise EpisemError(f"{name} has no better direction, so it cannot get worse. Gate on another metric.")


def judge_regression(name: str, change: Change) -> GateResult:
    passed, reason = _decide(change, gain_sign(name))
    return GateResult(gate=f"{name} is worse", metric=name, passed=passed, value=change.difference, reason=reason)


def _decide(change: Change, sign: int) -> tuple[bool, str]:
    if change.finding == "withheld":
        return False, "the difference is withheld, because too few pairs are scored in both runs"
    if change.lost:
        lost = f"{count(len(change.lost), 'pair')} that the first has"
        return False, f"the second run has no figure for {lost}: {some_of(change.lost)}"
    if change.difference is None or change.low is None or change.high is None or change.p is None:
        return False, "no pair has the metric in both runs"

    loss = denoised(-sign * change.difference)
    interval = f"{points(change.low)} to {points(change.high)}"
    figures = f"{points(change.difference)} points, 95% interval {interval}, p {p_value(change.p)}"
    if change.finding in ("better", "worse"):
        return change.finding == "better", f"it got {change.finding} ({figures})"
    if shortage := _shortage(change, sign, loss):
        worse = [move.pair for move in change.worse]
        found = (
            f"{len(worse):,} of {change.n:,} got worse: {some_of(worse)}"
            if worse
            else f"none of {change.n:,} got worse"
        )
        return not worse, f"{shortage}, and the test needs {FEWEST_FAMILIES}. Compared pair by pair, {found}"
    if loss > MAX_UNPROVEN_LOSS:
        return False, f"the test is inconclusive, but it is over {MAX_UNPROVEN_LOSS * 100:.0f} points worse ({figures})"
    return True, f"the test is inconclusive, and it is not over {MAX_UNPROVEN_LOSS * 100:.0f} points worse ({figures})"


def _shortage(change: Change, sign: int, loss: float) -> str | None:
    """Why the test could not have found the second run worse, if it could not."""
    changed = change.families_up + change.families_down
    worsened = change.families_down if sign > 0 else change.families_up
    if change.families < FEWEST_FAMILIES:
        return f"the pairs come from only {count(change.families, 'family')}"
    if changed < FEWEST_FAMILIES:
        return f"only {count(changed, 'family')} changed" if changed else "no family changed"
    if loss > 0 and worsened < FEWEST_FAMILIES:
        return f"the mean is worse, through only {count(worsened, 'family')}"
    return None
