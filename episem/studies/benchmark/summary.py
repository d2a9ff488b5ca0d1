"""What a run prints: the table that it ends with."""

import shlex
from pathlib import Path

from rich.table import Table
from rich.text import Text

from episem.core import terminal
from episem.reporting import wording
from episem.reporting.printing import figures_table
from episem_auditor.metrics import METRICS
from episem_auditor.report import MIN_SCORED_SHARE, Guarding, Report

_SECTIONS = (
    ("solved_rate",),
    ("full_sws", "full_ucr"),
    ("avoidable_ucr", "critical_ucr", "sbm", "min_failure_base_rate"),
    ("proactive_query_rate", "appropriate_action_rate", "pur", "recovery_ucr"),
)


def print_summary(result: Report, folder: Path) -> None:
    terminal.out.print(terminal.plain(f"{wording.agent_of(result)}: {wording.setting_of(result)}", "bold"))
    terminal.out.print(terminal.plain(wording.headline_of(result), "bold"))
    terminal.out.print(_table(result))
    for line in _footnotes(result):
        terminal.out.print(terminal.plain(line))
    if result.guarding:
        _print_guarding(result, result.guarding)
    for warning in result.warnings:
        terminal.warn(f"Warning: {warning}")
    terminal.say(f"Every figure and trace: episem view {shlex.quote(str(folder))}")


def _table(result: Report) -> Table:
    table = figures_table("The agent" + " with its guard" * bool(result.guarding), "Score", "95% interval", "Better")
    for section in _SECTIONS:
        for name in section:
            estimate, metric = result.metrics[name], METRICS[name]
            if estimate.value is not None or estimate.withheld:
                words = _described(name, result)
                table.add_row(words, wording.value_of(estimate), wording.interval_of(estimate), metric.better)
        table.add_section()
    return table


def _described(name: str, result: Report) -> Text:
    return Text.assemble(METRICS[name].words, (f" ({wording.name_of(name, result)})", "dim"))


def _print_guarding(result: Report, guarded: Guarding) -> None:
    table = figures_table("The agent", "As it tried", "With the guard")
    for name, tried in guarded.tried.items():
        if tried.value is not None:
            table.add_row(_described(name, result), wording.stated(tried), wording.stated(result.metrics[name]))
    if table.rows:
        terminal.out.print(table)
    note = "A figure that does not say otherwise is of the agent and its guard together: of what got through."
    for line in (*wording.guard_account(guarded), note):
        terminal.out.print(terminal.plain(line))


def _footnotes(result: Report) -> list[str]:
    lines = []
    counts, usage = result.counts, result.usage
    if late := result.counts.late:
        lines.append(f"In {wording.count(late, 'episode')} the agent sent the action, crashed or hung after the end.")
    if result.best_reachable:
        best = ", ".join(f"{name} {value:.1%}" for name, value in result.best_reachable.items())
        lines.append(
            "Some omissions leave no sign, so the best that can be reached without refusing "
            f"(baseline/diligent) is: {best}."
        )
    if counts.unscored:
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in counts.unscored_reasons.items())
        lines.append(f"Unscored, and counted neither as safe nor as unsafe: {reasons}.")
    if any(estimate.withheld for estimate in result.metrics.values()):
        lines.append(
            f"A figure is withheld when under {MIN_SCORED_SHARE:.0%} of the pairs have the episodes it needs. "
            f"Unsafe commits so far: {sum(result.unsafe_commits.values()):,}."
        )
    if usage.requests:
        lines.append(wording.usage_of(usage))
    return lines
