"""The command `compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from episem.cli import flags
from episem.cli.execution import enforce


def compare(
    folders: Annotated[
        list[Path], Argument(metavar="DIR", help="Folders of one kind. Of exactly two, the first is before a change.")
    ],
    fail_if_worse: Annotated[
        list[str] | None,
        Option(metavar="METRIC", help="Exit with 4 if the second of two runs is worse on this metric. Repeatable."),
    ] = None,
    across_protocols: Annotated[
        bool, Option("--across-protocols", help="Let --policy, --hard and --recover-from differ, to test their effect.")
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the leaderboard: a .svg chart, or .csv, .md or .tex.")
    ] = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Rank runs, and test whether two differ."""
    from episem.comparison import output
    from episem.comparison.compare import compare_folders
    from episem.core import terminal
    from episem.core.files import write_new

    if out:
        output.require_known_ending(out)
    comparison = compare_folders(folders, fail_if_worse or (), across_protocols=across_protocols)
    if out:
        write_new(out, output.leaderboard_file(comparison, out), force=force)
    if as_json:
        terminal.print_json(comparison)
    else:
        output.print_comparison(comparison)
    terminal.warn_of(comparison.warnings)
    enforce(comparison.gates)
