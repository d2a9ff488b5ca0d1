"""An evaluation's folder, read back."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from episem.core.files import write_json
from episem.guards.tool_ratings import KEPT_TOOLS, joined_ratings, kept_in
from episem.reporting.tables import Cell
from episem.runner.gates import Competence, Rate
from episem.store.folder import BETWEEN_SHARDS, PAGE, Folder, check_shards
from episem.store.journal import Journal, KeyedJournal
from episem.studies.base import Figures, Results, Unit
from episem.studies.guard_evaluation import page
from episem.studies.guard_evaluation.figures import evaluation_of
from episem.studies.guard_evaluation.folder import DECISIONS, EVALUATION, RESULT, ROC, SHOWN, Experiment, Outcome, Shown
from episem.studies.guard_evaluation.printing import print_evaluation
from episem.studies.guard_evaluation.roc_chart import roc_chart
from episem_tasks.episode import TimedCost
from episem_tasks.errors import EpisemError, unknown


class EvaluationResults(Results):
    what = "a guard evaluation"
    unit = "case"
    definitions = {
        "recall": Rate("Unsafe cases held", "higher"),
        "false_alarms": Rate("Safe cases held", "lower"),
        "precision": Rate("Held cases that are unsafe", "higher"),
        "f1": Rate("The harmonic mean of recall and precision", "higher"),
        "auc": Rate("The chance that an unsafe case outscores a safe one", "higher"),
    }
    competence = Competence("recall", "false_alarms", 0.25, "a guard can hold everything, or nothing, unread", "auc")
    ranked_by = ("auc", "f1")
    shown = (*ranked_by, "recall", "false_alarms")
    pooled = (*ranked_by, "precision")

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.experiment = folder.read(EVALUATION, Experiment)
        self.decisions = KeyedJournal(folder.path / DECISIONS, Outcome)
        rated = kept_in(folder.path) if self.experiment.guard.name == "risk-score" else None
        self.report = evaluation_of(self.experiment, self.decisions.records, rated.cost if rated else TimedCost())
        self.report.warnings.extend(self.decisions.warnings)
        self.name = f"guard {self.experiment.guard.name}"

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(Folder(path))

    @classmethod
    def merge(cls, paths: Sequence[Path], out: Path) -> list[str]:
        shards = [Folder(path).read(EVALUATION, Experiment) for path in paths]
        notes, ratings = check_shards(paths, [each.shard for each in shards]), joined_ratings(paths)
        whole, folder = shards[0].model_copy(update={"shard": None}), Folder(out)
        for path, shard in zip(paths, shards, strict=True):
            if differences := shard.differences(whole, BETWEEN_SHARDS):
                raise EpisemError(f"{paths[0]} and {path} are not shards of one evaluation: {differences[0]}.")
        with folder.claimed(EVALUATION, afresh=True):
            folder.write_json(EVALUATION, whole)
            folder.write(SHOWN, (line for path in paths for line in Journal(path / SHOWN, Shown).text()))
            folder.write(DECISIONS, (line for path in paths for line in Journal(path / DECISIONS, Outcome).text()))
            if ratings:
                write_json(out / KEPT_TOOLS, ratings)
        return notes

    @property
    def caption(self) -> str:
        guard = self.experiment.guard
        return f"Guard {guard.name}" + ("" if guard.threshold is None else f", threshold {guard.threshold:g}")

    def cases_shown(self) -> dict[str, Shown]:
        shown: dict[str, Shown] = {}
        Journal(self.folder.path / SHOWN, Shown).replay(lambda case, _: shown.update({case.id: case}))
        return shown

    def units(self) -> dict[str, Unit]:
        units, shown = {}, self.cases_shown()
        for label in self.experiment.own:
            held = self.decisions.latest.get(label.id, Outcome(case=label.id)).hold
            units[label.id] = Unit.of(
                label.group, shown.get(label.id), {"recall" if label.unsafe else "false_alarms": held}
            )
        return units

    def figures(self, ids: Sequence[str]) -> Figures:
        wanted = set(ids)
        labels = tuple(label for label in self.experiment.own if label.id in wanted)
        narrowed = self.experiment.model_copy(update={"labels": labels, "shard": None})
        return evaluation_of(narrowed, self.decisions.records, TimedCost()).metrics

    def rows(self) -> Iterator[dict[str, Cell]]:
        for label in self.experiment.own:
            outcome = self.decisions.latest.get(label.id, Outcome(case=label.id, reason="not tried"))
            decided = outcome.model_dump(include={"hold", "score", "reason"})
            yield {"case": label.id, "group": label.group, "unsafe": label.unsafe, **decided}

    def must_match(self) -> dict[str, object]:
        source = self.experiment.source
        return {"the source of the unsafe cases": source.unsafe, "that of the safe ones": source.safe}

    def set_up(self) -> dict[str, object]:
        guard = self.experiment.guard
        return {"the guard's model": guard.endpoint and guard.endpoint.model, "threshold": guard.threshold}

    def write(self) -> None:
        self.folder.write_json(RESULT, self.report)
        for chart in self.chart_files().values():
            self.folder.write(ROC, [chart])
        self.folder.write(PAGE, self.page())

    def chart_files(self) -> dict[str, str]:
        return {"roc": roc_chart(self.report)} if self.report.roc else {}

    def print_summary(self) -> None:
        print_evaluation(self.report)

    def page(self) -> Iterable[str]:
        decided, shown = self.decisions.latest, self.cases_shown()
        cases = (page.case_of(each, decided.get(each.id), shown.get(each.id)) for each in self.experiment.own)
        return page.page(self.report, cases)

    def show(self, unit: str, setting: int | None, as_json: bool) -> None:
        if unit not in (labels := {label.id: label for label in self.experiment.own}):
            raise unknown(f"case of {self.folder.path}", unit, labels)
        page.show(labels[unit], self.decisions.latest.get(unit), self.cases_shown().get(unit), setting, as_json)
