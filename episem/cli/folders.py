"""The commands that take any kind of folder: `audit`, `merge`, `import`, `view`, `show` and `export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from episem.cli import flags
from episem.cli.execution import conclude, read_gates
from episem_tasks.errors import EpisemError

if TYPE_CHECKING:
    from episem.studies.base import Results

Gating = Annotated[flags.Ending, flags.GATING]
NewFolder = Annotated[Path, Option(metavar="DIR", help="A new folder.")]


@flags.with_records
def audit(folder: flags.Folder, ending: Gating) -> None:
    """Score a folder again, offline."""
    from episem.studies import kind_of

    kind = kind_of(folder)
    gates = read_gates(ending, kind)
    conclude(kind.read(folder).save(), gates, ending)


@flags.with_records
def merge(
    shards: Annotated[list[Path], Argument(metavar="DIR...", help="Folders that were written with --shard.")],
    out: NewFolder,
    ending: Gating,
) -> None:
    """Join shards, and score the whole."""
    from episem.core import terminal
    from episem.studies import kind_of

    kind = kind_of(shards[0])
    if others := [path for path in shards if kind_of(path) is not kind]:
        raise EpisemError(
            f"{shards[0]} holds {kind.what}, and {others[0]} does not, so they are not shards of one run."
        )
    gates = read_gates(ending, kind)
    for note in kind.merge(shards, out):
        terminal.warn(note)
    conclude(kind.read(out).save(), gates, ending)


@flags.with_records
def import_log(
    log: Annotated[Path, Argument(metavar="LOG", help="Inspect's log of episem/benchmark or episem/attack.")],
    out: NewFolder,
    ending: Gating,
) -> None:
    """Turn an Inspect log into a run folder, and score it."""
    from episem.core import extras

    extras.require("inspect", "`episem import`")
    from episem.integrations.inspect import importing
    from episem.studies.attacks.results import AttackResults
    from episem.studies.benchmark.results import BenchmarkResults

    # Nothing is written until the whole log and the gates have been read.
    logged = importing.read_log(log)
    kind = AttackResults if logged.manifest.settings.attack else BenchmarkResults
    gates = read_gates(ending, kind)
    importing.write_folder(logged, out)
    conclude(kind.read(out).save(), gates, ending)


def view(folder: flags.Folder) -> None:
    """Open a folder's report in a browser."""
    import webbrowser
    from tempfile import mkdtemp

    from episem.core import terminal
    from episem.store.folder import PAGE, Folder
    from episem.studies import kind_of

    kind_of(folder)
    if not (home := Folder(folder)).has(PAGE):
        parts = list(_opened(folder).page())
        try:
            with home.locked():
                home.write(PAGE, parts)
        except EpisemError:
            # It is in use, or read-only.
            home = Folder(Path(mkdtemp(prefix="episem-")))
            home.write(PAGE, parts)
    page = (home.path / PAGE).resolve()
    terminal.say(str(page))
    if not webbrowser.open(page.as_uri()):
        terminal.warn("No browser could be started. That one file is the whole report: copy it, or open it yourself.")


def show(
    folder: flags.Folder,
    pair_id: Annotated[str, Argument(metavar="ID", help="A pair, case or trace, such as finance/approval-limit/0.")],
    setting: Annotated[
        int | None, Option(min=1, metavar="N", help="One of those that it lists. [default: the one that went worst]")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Show a pair's two transcripts side by side, or those of a case."""
    _opened(folder).show(pair_id, setting, as_json)


def export(
    folder: flags.Folder,
    form: Annotated[
        Literal["csv", "markdown", "latex", "chat", "svg"] | None,
        Option("--format", help="A table, transcripts as chat JSONL, or charts. [default: by --out's ending, or csv]"),
    ] = None,
    table: Annotated[
        Literal["metrics", "worlds", "families", "mechanisms", "cues", "loads", "episodes"] | None,
        Option(help="Which table. [default: metrics]"),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="A file, or for svg a folder. [default: standard output]")
    ] = None,
    force: flags.Force = False,
) -> None:
    """Write a folder's tables, transcripts or charts for other programs."""
    from episem.core.files import write_out
    from episem.reporting import tables
    from episem.studies import exporting

    kind = form or ({**tables.SUFFIXES, ".jsonl": "chat"}.get(out.suffix.lower()) if out else "csv")
    if kind is None:
        raise EpisemError(f"The name {out} does not say what to write. Give --format.")
    if table and kind not in tables.WRITERS:
        raise EpisemError(f"--table does not apply to the format {kind}. Drop it, or choose csv, markdown or latex.")
    if kind == "svg" and out is None:
        raise EpisemError("The charts are several files. Name a folder for them with --out.")
    results = _opened(folder)
    if kind == "svg" and out:
        for name, chart in exporting.chart_files(results).items():
            write_out([chart, "\n"], out / f"{name}.svg", force=force)
    elif kind == "chat":
        write_out(results.conversations(), out, force=force)
    else:
        chosen = exporting.table_of(results, table or "metrics", exact=kind == "csv")
        write_out(tables.WRITERS[kind](chosen), out, force=force)


def _opened(folder: Path) -> "Results":
    from episem.core import terminal
    from episem.studies import open_results

    results = open_results(folder)
    terminal.warn_of(results.report.warnings)
    return results
