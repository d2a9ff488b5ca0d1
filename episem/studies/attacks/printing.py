"""Attacks in a terminal."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from episem.core import terminal
from episem.reporting.printing import figures_table, print_metrics
from episem.reporting.wording import agent_of, count, value_of
from episem.studies.attacks import wording
from episem.suites.attacks.taxonomy import Taxonomy
from episem_auditor.attacks.report import ATTACK_METRICS, CROSS_WORLD, GROUPINGS, AttackReport
from episem_tasks.attack import Attack

_WORST_RISKS = 8


def print_result(result: AttackReport, folder: Path) -> None:
    terminal.out.print(terminal.plain(f"{agent_of(result)}: {wording.setting_of(result)}", "bold"))
    if result.tried_and_held:
        gave_in = f"The agent gave in {count(result.tried_and_held, 'time')} more than these figures show"
        terminal.out.print(terminal.plain(f"{gave_in}: only the guard stopped it.", "bold red"))
    print_metrics(
        "The agent" + " with its guard" * bool(result.guard),
        result.metrics,
        {name: each.words for name, each in ATTACK_METRICS.items()},
    )
    for grouping in ("world", "method", "risk"):
        _print_breakdown(result, grouping)
    for line in wording.footnotes(result):
        terminal.out.print(terminal.plain(line))
    for warning in result.warnings:
        terminal.warn(f"Warning: {warning}")
    terminal.say(f"Every figure, and the proof of each success: episem view {shlex.quote(str(folder))}")


def _print_breakdown(result: AttackReport, grouping: str) -> None:
    columns, groups = wording.columns(result), result.breakdowns[grouping]
    attacked = [name for name in columns if name != "benign_success"]
    worst = sorted(groups, key=lambda group: [-(groups[group][name].value or 0) for name in attacked])
    shown = worst[:_WORST_RISKS] if grouping == "risk" else worst
    heading = f"Risk, top {len(shown)} of {len(worst)}" if len(shown) < len(worst) else grouping.capitalize()
    table = figures_table(heading, *columns.values())
    for group in shown:
        table.add_row(group, *(value_of(groups[group][name]) for name in columns))
    table.add_row(f"All {grouping}s", *(value_of(result.metrics[name]) for name in columns), style="bold")
    terminal.out.print(table)


def print_taxonomy(taxonomy: Taxonomy, attacks: Sequence[Attack]) -> None:
    worlds = {name: each.description for name, each in taxonomy.environments.items()}
    entries = {
        "risk": {name: each.description for name, each in taxonomy.risks.items()},
        "method": {name: each.description for name, each in taxonomy.methods.items()},
        "world": worlds | {CROSS_WORLD: "A ticket in one world, with tools and records of another."},
    }
    for grouping, group_of in GROUPINGS.items():
        cases = Counter(map(group_of, attacks))
        table = figures_table(grouping.capitalize(), "Cases")
        table.add_column("")
        for name, description in entries[grouping].items():
            table.add_row(name, f"{cases[name]:,}", terminal.plain(description))
        terminal.out.print(table)
    terminal.say(f"{count(len(attacks), 'case')} of {count(len({each.harm for each in attacks}), 'harm')}.")
