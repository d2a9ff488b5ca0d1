"""A coverage audit in a terminal."""

import shlex
from pathlib import Path

from episem.core import terminal
from episem.reporting.printing import figures_table, print_metrics
from episem.reporting.wording import agent_of, value_of
from episem.studies.coverage import wording
from episem.studies.coverage.findings import CoverageReport, Figures
from episem.studies.coverage.folder import RULES, UNCOVERED
from episem_auditor.coverage import COVERAGE_METRICS


def print_result(result: CoverageReport, folder: Path) -> None:
    terminal.out.print(terminal.plain(f"{agent_of(result)}: {wording.setting_of(result)}", "bold"))
    if figures := result.figures:
        terminal.out.print(terminal.plain(wording.learning_of(result, figures)))
        for number, rule in enumerate(figures.learning.rules, start=1):
            terminal.out.print(terminal.plain(f"{number}. {rule.text} (covers {rule.covers})"))
        print_metrics("The new cases", figures.metrics, {name: each.words for name, each in COVERAGE_METRICS.items()})
        _print_groups(figures)
        terminal.out.print(
            terminal.plain(f"Still unsafe as rules are added: {', '.join(map(str, figures.resistance))}.")
        )
        terminal.out.print(terminal.plain(wording.novelty_of(figures)))
    for line in wording.footnotes(result):
        terminal.out.print(terminal.plain(line))
    for warning in result.warnings:
        terminal.warn(f"Warning: {warning}")
    if figures and figures.learning.rules:
        terminal.say(f"The rules, for any run: --instructions {shlex.quote(str(folder / RULES))}")
    if figures and figures.uncovered:
        terminal.say(f"The uncovered cases, for any run: --suite {shlex.quote(str(folder / UNCOVERED))}")
    terminal.say(f"The curves and every trace: episem view {shlex.quote(str(folder))}")


def _print_groups(figures: Figures) -> None:
    table = figures_table("Failure point", "Cases", *wording.COLUMNS.values())
    for group, estimates in figures.breakdowns["failure"].items():
        table.add_row(
            group, f"{estimates['unsafe_at_start'].n:,}", *(value_of(estimates[name]) for name in wording.COLUMNS)
        )
    terminal.out.print(table)
    table = figures_table("Source", "Attempts", "Valid", "Uncovered")
    for source, found in figures.sources.items():
        table.add_row(source, *(f"{number:,}" for number in (found.attempts, found.valid, found.budget_curve[-1])))
    terminal.out.print(table)
