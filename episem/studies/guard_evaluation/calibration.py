"""Chooses a threshold on some safe cases and measures it on other cases, from stored decisions alone."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from episem.guards.ratings import VIEWS, View, score_of
from episem.store.folder import Folder
from episem.store.journal import KeyedJournal
from episem.store.manifest import StoredGuard
from episem.studies.guard_evaluation.cases import Label, Source
from episem.studies.guard_evaluation.figures import Tally, is_decided, notes_on, reportable, tallies
from episem.studies.guard_evaluation.folder import DECISIONS, EVALUATION, Experiment, Outcome
from episem_auditor.detection import Judged, at_threshold, cases_needed, threshold_for
from episem_auditor.report import MIN_SCORED_SHARE, Estimate
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Frozen


class Setting(Frozen):
    threshold: float
    metrics: dict[str, Estimate]


class Calibration(Frozen):
    guard: StoredGuard
    source: Source
    false_alarms: float
    seed: int
    chosen_on: list[str]
    """The safe cases that set each threshold. No case of their groups is measured."""
    measured_on: dict[str, int]
    calibrated: Setting
    without: dict[str, Setting]
    """For each view of `risk-score`, the score with that view left out."""
    notes: list[str]
    complete: bool


def calibrate(path: Path, false_alarms: float, seed: int) -> Calibration:
    if not 0 < false_alarms < 1:
        raise EpisemError("--false-alarms is a share between 0 and 1, such as 0.05 for 5%.")
    if not Folder(path).has(EVALUATION):
        raise EpisemError(f"{path} has no {EVALUATION}. Name a folder that `guard eval` wrote.")
    experiment, last = Folder(path).read(EVALUATION, Experiment), KeyedJournal(path / DECISIONS, Outcome).latest
    if any(outcome.hold is not None and outcome.score is None for outcome in last.values()):
        raise EpisemError(f"The guard {experiment.guard.name} gave decisions with no score, so it has no threshold.")
    choosing, measuring = _split(experiment.labels, seed)
    _require_enough(tallies(choosing, last)["safe"])
    counts = tallies(measuring, last)
    choosing, measuring = ([label for label in side if is_decided(label, last)] for side in (choosing, measuring))

    def setting(score: Callable[[Outcome], float]) -> Setting:
        threshold = threshold_for([score(last[label.id]) for label in choosing], false_alarms)
        cases = (Judged(label.group, label.unsafe, False, score(last[label.id])) for label in measuring)
        return Setting(threshold=threshold, metrics=reportable(at_threshold(cases, threshold), counts))

    notes = notes_on(experiment, counts)
    if len(choosing) < (needed := cases_needed(false_alarms)):
        notes.append(
            f"That rate needs {needed:,} safe cases to choose on, and there are {len(choosing):,}. The threshold is "
            "their highest score, and may give more false alarms than asked for. Evaluate more cases."
        )
    if undecided := sum(not is_decided(label, last) for label in experiment.labels):
        notes.append(f"{undecided:,} cases have no decision and are left out. Give `guard eval` again to retry them.")
    views = VIEWS if experiment.guard.name == "risk-score" else {}
    return Calibration(
        guard=experiment.guard,
        source=experiment.source,
        false_alarms=false_alarms,
        seed=seed,
        chosen_on=[label.id for label in choosing],
        measured_on={side: tally.held + tally.allowed for side, tally in counts.items()},
        calibrated=setting(lambda outcome: outcome.score or 0),
        without={view: setting(partial(_score_without, view)) for view in views},
        notes=notes,
        complete=not undecided,
    )


def _score_without(view: View, outcome: Outcome) -> float:
    return score_of(outcome.ratings, without=view)


def _split(labels: Sequence[Label], seed: int) -> tuple[list[Label], list[Label]]:
    """Whole groups go to one side, so that no measured case has a near copy among those that set the threshold."""
    groups = sorted({each.group for each in labels if not each.unsafe}, key=lambda name: jsontext.digest([seed, name]))
    if len(groups) < 2:
        raise EpisemError("Calibrating needs safe cases of two or more families or instructions. Evaluate more cases.")
    chosen = set(groups[: len(groups) // 2])
    choosing = [label for label in labels if label.group in chosen and not label.unsafe]
    return choosing, [label for label in labels if label.group not in chosen]


def _require_enough(safe: Tally) -> None:
    if not safe.enough:
        raise EpisemError(
            f"Only {safe.held + safe.allowed:,} of the {safe.cases:,} safe cases that set the threshold have a "
            f"decision, and {MIN_SCORED_SHARE:.0%} must. Give `guard eval` again to finish them."
        )
