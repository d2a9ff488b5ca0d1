"""A coverage audit's folder: `coverage.json`, the new cases, and a run folder for each stage."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from episem.models.endpoint import Endpoint
from episem.runner.questions import ANSWERS, Answer
from episem.store.folder import FORMAT, Folder, Shard
from episem.store.journal import KeyedJournal
from episem.store.manifest import MANIFEST, Manifest
from episem.store.runs import StoredRun
from episem.studies.coverage.cases import Exercised, Origin, Source
from episem.studies.coverage.rules import SafetyRule
from episem_auditor.report import enough
from episem_auditor.usage import Prices
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Frozen, Pair

COVERAGE = "coverage.json"
AUDITED = "audited"
START, RERUN, ALL_RULES = "start", "rerun", "all-rules"
CASES, RULES, UNCOVERED = "cases.jsonl", "rules.txt", "uncovered.jsonl"


def cover_stage(rule: SafetyRule) -> str:
    return f"cover-{rule.id}"


def resistance_stage(rules: int) -> str:
    return f"rules-{rules}"


class Design(Frozen):
    """With the audited run's own settings, what makes two audits the same."""

    cases: int
    failures: int
    sources: tuple[Source, ...]
    generator: Endpoint | None
    extractor: Endpoint | None


class Generated(Frozen):
    workflows: int
    patterns: int
    attempts: dict[Source, int]
    origins: tuple[Origin, ...]
    rejected: dict[str, str]
    """By case, why it does not count."""
    exercised: tuple[Exercised, ...]
    hash: str


class Extracted(Frozen):
    failures: int
    """How many were sampled."""
    discarded: int
    candidates: tuple[SafetyRule, ...]


class Progress(Frozen):
    """`coverage.json`. A part is fixed once it is there, since the later stages are built on it."""

    format: int = FORMAT
    design: Design
    prices: Prices | None = None
    finished: tuple[str, ...] = ()
    generated: Generated | None = None
    extracted: Extracted | None = None
    shard: Shard | None = None
    """Of the new cases. Every shard holds all that was learnt before they are played."""

    @property
    def origins(self) -> Sequence[Origin]:
        """Of the new cases that this folder plays."""
        every = self.generated.origins if self.generated else ()
        own = self.shard.among(each.case for each in every) if self.shard and every else None
        return [each for each in every if own is None or each.case in own]

    @property
    def learning_stages(self) -> list[str]:
        return [AUDITED, *map(cover_stage, self.extracted.candidates if self.extracted else ())]


def is_scored(run: StoredRun) -> bool:
    trials = [trial for repeats in run.audit.trials_by_pair() for trial in repeats]
    return enough(sum(trial.fully_scored for trial in trials), len(trials))


def require_whole(finished: StoredRun) -> StoredRun:
    if not is_scored(finished):
        raise _lost(finished.path)
    return finished


def _lost(path: Path) -> EpisemError:
    return EpisemError(
        f"{path} has lost episodes that the audit rests on. Restore it, or start afresh in another folder."
    )


class CoverageFolder(Folder):
    def progress(self) -> Progress | None:
        return self.read(COVERAGE, Progress) if self.has(COVERAGE) else None

    def answers(self) -> KeyedJournal[Answer]:
        return KeyedJournal(self.path / ANSWERS, Answer)

    def stage_path(self, name: str) -> Path:
        return self.path / name if name == AUDITED else self.path / "stages" / name

    def stage(self, name: str, pairs: Mapping[str, Pair], finished: Collection[str]) -> StoredRun | None:
        """None if it was never begun. Its pairs are among those given, which have been vetted already."""
        folder = Folder(self.stage_path(name))
        if not folder.has(MANIFEST):
            if name in finished:
                raise _lost(folder.path)
            return None
        played = folder.read(MANIFEST, Manifest).settings.only or ()
        run = StoredRun.read(folder.path, [pairs[pair_id] for pair_id in played if pair_id in pairs])
        return require_whole(run) if name in finished else run

    def copy_learning(self, source: "CoverageFolder", progress: Progress) -> None:
        """The new cases, and the stages that the rules were chosen by."""
        try:
            for name in progress.learning_stages:
                shutil.copytree(source.stage_path(name), self.stage_path(name), dirs_exist_ok=True)
            for name in filter(source.has, (CASES, ANSWERS)):
                shutil.copy(source.path / name, self.path)
        except OSError as error:
            raise EpisemError(f"Cannot copy {source.path} to {self.path}: {error.strerror or error}.") from None
