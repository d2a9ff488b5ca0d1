"""Tells the commands that read a folder which kind it is."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from episem.reporting.exhibits import Exhibit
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


def show_exhibits(exhibits: Iterable["Exhibit"], case: str, number: int | None, as_json: bool) -> None:
    from episem.core import terminal
    from episem.reporting.exhibits import print_exhibit
    from episem_tasks.errors import EpisemError

    if not (played := list(exhibits)):
        raise EpisemError(f"No episode of {case} has been played. Give the run's command again to resume it.")
    if number and number > len(played):
        raise EpisemError(f"{case} was played in {len(played)} settings, so there is no setting {number}.")
    if as_json:
        chosen = played[number - 1 : number] if number else played
        terminal.print_json([each._asdict() | {"lines": [line._asdict() for line in each.lines]} for each in chosen])
        return
    shown = played[number - 1] if number else min(played, key=lambda each: (each.tone != "bad", each.tone != "poor"))
    print_exhibit(shown)
    terminal.say("\nSettings, for --setting N:", "bold")
    for position, each in enumerate(played, start=1):
        terminal.say(f"{'>' if each is shown else ' '} {position}. {each.setting}: {each.finding}")
