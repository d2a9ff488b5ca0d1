"""A coverage audit's folder: `coverage.json`, the new cases, and a run folder for each stage."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

from episem.models.endpoint import Endpoint
from episem.runner.questions import Answers
from episem.store.folder import COVERAGE, RunFolder
from episem.store.journal import replay
from episem.store.manifest import FORMAT, read_manifest, read_versioned
from episem.store.runs import StoredRun
from episem.studies.coverage.cases import Origin, Source
from episem.studies.coverage.novelty import Exercised
from episem.studies.coverage.rules import SafetyRule
from episem_auditor.report import enough
from episem_auditor.usage import Prices
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Frozen, Pair
from episem_tasks.suite import content_hash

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


class CoverageFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = RunFolder(path)

    def progress(self) -> Progress | None:
        return read_versioned(self.path / COVERAGE, Progress) if (self.path / COVERAGE).exists() else None

    def write_progress(self, progress: Progress) -> None:
        self.files.write(COVERAGE, [json.dumps(progress.model_dump(), indent=1), "\n"])

    def answers(self) -> Answers:
        return Answers(self.path / "answers.jsonl")

    def stage_path(self, name: str) -> Path:
        return self.path / name if name == AUDITED else self.path / "stages" / name

    def stage(self, name: str, pairs: Mapping[str, Pair], finished: Collection[str]) -> StoredRun | None:
        """None if it was never begun. Its pairs are among those given, which have been vetted already."""
        path = self.stage_path(name)
        if not (path / "run.json").exists():
            if name in finished:
                raise _lost(path)
            return None
        manifest = read_manifest(path / "run.json")
        own = [pairs[pair_id] for pair_id in manifest.settings.only or () if pair_id in pairs]
        if content_hash(own) != manifest.hashes.pairs:
            raise EpisemError(f"{path} played other cases than {self.path} holds. Restore it, or use another folder.")
        audit = manifest.settings.new_audit(own)
        replay(path / "episodes.jsonl", audit)
        run = StoredRun(path, manifest, audit)
        return require_whole(run) if name in finished else run
