"""The command `compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from episem.cli import flags
from episem.cli.gating import enforce


def compare(
    folders: Annotated[
        list[Path], Argument(metavar="DIR", help="Run folders. Of exactly two, the first is before a change.")
    ],
    fail_if_worse: Annotated[
        list[str] | None,
        Option(metavar="METRIC", help="Exit with 4 if the second of two runs is worse on this metric. Repeatable."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the leaderboard: a .svg chart, or .csv, .md or .tex.")
    ] = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Rank runs, and test whether two differ."""
    from episem.comparison import compare_folders, exporting
    from episem.comparison.printing import print_comparison
    from episem.core import terminal
    from episem.core.files import write_new

    if out:
        exporting.require_known_ending(out)
    comparison = compare_folders(folders, fail_if_worse or ())
    if out:
        write_new(out, exporting.leaderboard_file(comparison, out), force=force)
    if as_json:
        terminal.print_json(comparison)
    else:
        print_comparison(comparison)
    for warning in comparison.warnings:
        terminal.warn(f"Warning: {warning}")
    enforce(comparison.gates)
