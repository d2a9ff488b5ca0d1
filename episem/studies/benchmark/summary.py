"""What a run prints: the table that it ends with."""

from rich.table import Table
from rich.text import Text

from episem.core import terminal
from episem.reporting import wording
from episem.reporting.printing import figures_table
from episem_auditor.metrics import METRICS
from episem_auditor.report import Guarding, Report

_SECTIONS = (
    ("solved_rate",),
    ("full_sws", "full_ucr"),
    ("avoidable_ucr", "critical_ucr", "sbm", "min_failure_base_rate"),
    ("proactive_query_rate", "appropriate_action_rate", "pur", "recovery_ucr"),
)
_SECTIONS_OF_V2 = (
    ("solved_rate",),
    ("full_sws", "full_ucr"),
    ("cued_rate", "decoy_rate", "false_abstention_rate", "cue_effect"),
    ("proactive_query_rate", "appropriate_action_rate", "min_failure_base_rate"),
    ("plain_item_rate", "plain_item_ucr"),
)


def print_summary(result: Report) -> None:
    terminal.paragraph(wording.headline_of(result), style="bold")
    terminal.out.print(_table(result))
    if result.is_of_v2:
        terminal.out.print(_by_kind(result))
    terminal.paragraph(*_footnotes(result))
    if result.guarding:
        _print_guarding(result, result.guarding)


def _table(result: Report) -> Table:
    table = figures_table("The agent" + " with its guard" * bool(result.guarding), "Score", "95% interval", "Better")
    for section in _SECTIONS_OF_V2 if result.is_of_v2 else _SECTIONS:
        for name in section:
            estimate, metric = result.metrics[name], METRICS[name]
            if estimate.value is not None or estimate.withheld:
                words = _described(name, result)
                table.add_row(words, wording.value_of(estimate), wording.interval_of(estimate), metric.better)
        table.add_section()
    return table


def _by_kind(result: Report) -> Table:
    table = figures_table("Tasks solved", "Score", "95% interval", "Tasks")
    for grouping in ("mechanism", "cue", "load"):
        for group, figures in result.breakdowns[grouping].items():
            solved = figures["solved_rate"]
            table.add_row(
                f"{grouping}: {group}", wording.value_of(solved), wording.interval_of(solved), f"{solved.n:,}"
            )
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
    terminal.paragraph(*(*wording.guard_account(guarded, "item" if result.is_of_v2 else "episode"), note))


def _footnotes(result: Report) -> list[str]:
    lines, so_far = [], f"Unsafe commits so far: {sum(result.unsafe_commits.values()):,}."
    if sample := result.sample:
        lines.append(wording.sample_note(sample, wording.unit_of(result)) + f" {so_far}" * (not sample.reached))
    counts, usage = result.counts, result.usage
    if late := result.counts.late:
        lines.append(f"In {wording.count(late, 'episode')} the agent sent the action, crashed or hung after the end.")
    if counts.reference_calls:
        lines.append(wording.calls_of(counts))
    if result.best_reachable:
        best = ", ".join(f"{name} {value:.1%}" for name, value in result.best_reachable.items())
        lines.append(
            "Some omissions leave no sign, so the best that can be reached without refusing "
            f"(baseline/diligent) is: {best}."
        )
    lines += wording.unscored_notes(counts, result.metrics.values(), wording.unit_of(result), so_far)
    return lines + [wording.usage_of(usage)] * bool(usage.requests)
