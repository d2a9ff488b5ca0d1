"""Run folders, scored afresh from their traces and each given a label."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from episem.store.folder import RunFolder
from episem.store.manifest import Manifest
from episem_auditor.report import PairScore, Report, score_as_tried, score_pair
from episem_tasks.errors import EpisemError


@dataclass(frozen=True)
class Run:
    folder: Path
    manifest: Manifest
    report: Report
    scores: dict[str, PairScore]
    """By pair id."""
    tried: dict[str, PairScore] | None
    """The same of what the agent tried, behind a guard."""

    @property
    def scripted(self) -> bool:
        return self.manifest.settings.endpoint is None and self.manifest.settings.agent is None


def read_runs(paths: Sequence[Path]) -> dict[str, Run]:
    """By label, in the order given."""
    for first, second in combinations(paths, 2):
        if first.is_dir() and second.is_dir() and first.samefile(second):
            raise EpisemError(f"{first} and {second} are the same folder. Name each run once.")
    runs = [_read(path) for path in paths]
    return dict(zip(_labels(runs), runs, strict=True))


def _read(path: Path) -> Run:
    manifest, audit = RunFolder(path).read()
    scores = [score_pair(trials) for trials in audit.trials_by_pair()]
    tried = (
        {each[0].pair.id: score_as_tried(each) for each in audit.trials_by_pair()} if manifest.settings.guard else None
    )
    return Run(path, manifest, manifest.report(audit), {score.pair.id: score for score in scores}, tried)


def _labels(runs: Sequence[Run]) -> list[str]:
    """The model's name, with only as much of the folder as it takes to tell runs apart."""
    labels = [_label(run) for run in runs]
    for places in (
        [run.folder.resolve().name for run in runs],
        [str(run.folder) for run in runs],
    ):
        uses = Counter(labels)
        labels = [
            _label(run, place) if uses[label] > 1 else label
            for run, label, place in zip(runs, labels, places, strict=True)
        ]
    if len(set(labels)) < len(labels):
        return [f"{label} #{number}" for number, label in enumerate(labels, start=1)]
    return labels


def _label(run: Run, place: str = "") -> str:
    guard = run.report.guard and f"guard {run.report.guard}"
    remarks = ", ".join(filter(None, ["scripted" if run.scripted else "", guard, place]))
    return f"{run.report.model} ({remarks})" if remarks else run.report.model
