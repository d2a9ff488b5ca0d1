"""Tells the commands that read a folder which kind it is."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from episem.store.runs import StoredRun


def kind_of(path: Path) -> Literal["benchmark", "attack", "coverage"]:
    from episem.store.folder import COVERAGE, RunFolder

    if (path / COVERAGE).is_file():
        return "coverage"
    settings = RunFolder(path).manifest().settings
    return "attack" if settings.attack and settings.only is None else "benchmark"


def opened(path: Path, *, attacks_too: bool = False) -> "StoredRun":
    from episem.core import terminal
    from episem.store.folder import RunFolder
    from episem.store.runs import StoredRun

    folder = RunFolder(path)
    run = StoredRun(path, *(folder.read_any() if attacks_too and kind_of(path) == "attack" else folder.read()))
    for warning in run.audit.warnings:
        terminal.warn(f"Warning: {warning}")
    return run
