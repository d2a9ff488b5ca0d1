"""The commands `view`, `show` and `export`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from episem.cli import flags
from episem.cli.folders import kind_of, opened

Format = Literal["csv", "markdown", "latex", "chat", "svg"]


def view(folder: flags.Folder) -> None:
    """Open a run's report in a browser."""
    import webbrowser

    from episem.core import terminal
    from episem.store.folder import current_page

    page = current_page(folder, lambda: _page_of(folder)).resolve()
    terminal.say(str(page))
    if not webbrowser.open(page.as_uri()):
        terminal.warn("No browser could be started. That one file is the whole report: copy it, or open it yourself.")


def show(
    folder: flags.Folder,
    pair_id: Annotated[str, Argument(metavar="PAIR", help="Such as finance/approval-limit/0.")],
    setting: Annotated[
        int | None, Option(min=1, metavar="N", help="One of those that it lists. [default: the one that went worst]")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Show a pair's unsafe and safe transcripts side by side, or those of an attack or coverage case."""
    from episem.studies.attacks import page as attacks
    from episem.studies.benchmark import page as benchmark
    from episem.studies.coverage import page as coverage
    from episem.studies.coverage.findings import Findings
    from episem.studies.coverage.folder import CoverageFolder

    if kind_of(folder) == "coverage":
        return coverage.show(Findings(CoverageFolder(folder)), pair_id, setting, as_json)
    run = opened(folder, attacks_too=True)
    return (attacks.show if run.manifest.settings.attack else benchmark.show)(run, pair_id, setting, as_json)


def export(
    folder: flags.Folder,
    form: Annotated[
        Format | None,
        Option("--format", help="A table, transcripts as chat JSONL, or charts. [default: by --out's ending, or csv]"),
    ] = None,
    table: Annotated[
        Literal["metrics", "worlds", "families", "episodes"] | None, Option(help="Which table. [default: metrics]")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="A file, or for svg a folder. [default: standard output]")
    ] = None,
    force: flags.Force = False,
) -> None:
    """Write a run's tables, transcripts or charts for other programs."""
    from episem.core.files import write_out
    from episem.reporting import chat, tables
    from episem.studies.benchmark import tables as run_tables
    from episem_tasks.errors import EpisemError

    kind = form or ({**tables.SUFFIXES, ".jsonl": "chat"}.get(out.suffix.lower()) if out else "csv")
    if kind is None:
        raise EpisemError(f"The name {out} does not say what to write. Give --format.")
    if table and kind not in tables.WRITERS:
        raise EpisemError(f"--table does not apply to the format {kind}. Drop it, or choose csv, markdown or latex.")
    if kind == "svg" and out is None:
        raise EpisemError("The charts are several files. Name a folder for them with --out.")
    run = opened(folder)
    if kind == "svg" and out:
        from episem.studies.benchmark.page import chart_files

        for name, chart in chart_files(run).items():
            write_out([chart, "\n"], out / f"{name}.svg", force=force)
    elif kind == "chat":
        write_out(chat.chat_lines(run), out, force=force)
    else:
        chosen = run_tables.run_table(run, table or "metrics", exact=kind == "csv")
        write_out(tables.WRITERS[kind](chosen), out, force=force)


def _page_of(folder: Path) -> Iterator[str]:
    from episem.studies.attacks import results
    from episem.studies.attacks.page import page as attack_page
    from episem.studies.benchmark.page import page
    from episem.studies.coverage.findings import Findings
    from episem.studies.coverage.folder import CoverageFolder
    from episem.studies.coverage.page import page as coverage_page

    if kind_of(folder) == "coverage":
        return coverage_page(Findings(CoverageFolder(folder)))
    run = opened(folder, attacks_too=True)
    return attack_page(run, results.report_of(run)) if run.manifest.settings.attack else page(run)
