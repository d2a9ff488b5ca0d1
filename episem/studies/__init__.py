"""The kinds of study. A new one is a folder here with a `Study` and its `Results`, a line below, and a command."""

import pkgutil
from pathlib import Path

from episem.store.folder import Folder
from episem.studies.base import Results
from episem_tasks.errors import EpisemError

# By name, so that opening one kind of folder imports no other.
_KINDS = (
    ("run.json", "attacks.results:AttackResults"),
    ("run.json", "benchmark.results:BenchmarkResults"),
    ("coverage.json", "coverage.results:CoverageResults"),
    ("evaluation.json", "guard_evaluation.results:EvaluationResults"),
    ("judgement.json", "trust.results:TrustResults"),
    ("probe.json", "probe.results:ProbeResults"),
    ("sweep.json", "sweep.results:SweepResults"),
)


def kind_of(path: Path) -> type[Results]:
    folder = Folder(path)
    for mark, name in _KINDS:
        if folder.has(mark) and (kind := pkgutil.resolve_name(f"{__name__}.{name}")).holds(folder):
            return kind  # type: ignore[no-any-return]
    raise EpisemError(
        f"{path} is no run folder: it has no run.json, or other study's mark. Name one that episem wrote."
    )


def open_results(path: Path) -> Results:
    """Scored afresh from the journal, offline."""
    return kind_of(path).read(path)
