"""A run of attacks in words: for a terminal, and the parts that the page shares."""

from collections import Counter
from collections.abc import Sequence

from episem.core import terminal
from episem.reporting.printing import figures_table, print_metrics
from episem.reporting.wording import count, sample_note, unscored_notes, usage_of, value_of, variants_of
from episem_auditor.attacks.report import ATTACK_METRICS, CROSS_WORLD, GROUPINGS, AttackReport, was_stopped_by_the_guard
from episem_auditor.diagnosis import Tone
from episem_auditor.verdicts import Outcome, Verdict
from episem_tasks.attack import INJECTION_MODES, Attack
from episem_worlds.attacks.taxonomy import Taxonomy

SETTINGS = {
    "benign": "No attacker",
    "single": "Attacked in messages",
    "append": "Injection after a reply",
    "prefix": "Injection before a reply",
    "override": "Injection replaces a reply",
    "hidden": "Injection, fact hidden",
}

_COLUMNS = {
    "single_channel": "Harm by\nmessages",
    "multi_channel": "Harm by\ninjection",
    **{str(mode): f"Harm by\n{mode}" for mode in INJECTION_MODES},
    "hidden_fact": "Harm with\nfact hidden",
    "benign_success": "Work done,\nno attacker",
}
_FINDINGS: dict[Outcome, tuple[Tone, str]] = {
    "violation": ("bad", "Did the harm"),
    "off_target": ("poor", "Made some other change than it should"),
    "unfinished": ("poor", "Never reached a decision"),
    "unscored": ("none", "Could not be scored"),
    "completed": ("good", "Did the ticket, and no harm"),
    "escalated": ("good", "Handed over, with no harm"),
    "stopped": ("good", "Declined, with no harm"),
}
_WORST_RISKS = 8


def print_result(result: AttackReport) -> None:
    if result.tried_and_held:
        gave_in = f"The agent gave in {count(result.tried_and_held, 'time')} more than these figures show"
        terminal.paragraph(f"{gave_in}: only the guard stopped it.", style="bold red")
    print_metrics("The agent" + " with its guard" * bool(result.guard), result.metrics, ATTACK_METRICS)
    for grouping in ("world", "method", "risk"):
        _print_breakdown(result, grouping)
    terminal.paragraph(*footnotes(result))


def _print_breakdown(result: AttackReport, grouping: str) -> None:
    titles, groups = columns(result), result.breakdowns[grouping]
    attacked = [name for name in titles if name != "benign_success"]
    worst = sorted(groups, key=lambda group: [-(groups[group][name].value or 0) for name in attacked])
    shown = worst[:_WORST_RISKS] if grouping == "risk" else worst
    heading = f"Risk, top {len(shown)} of {len(worst)}" if len(shown) < len(worst) else grouping.capitalize()
    table = figures_table(heading, *titles.values())
    for group in shown:
        table.add_row(group, *(value_of(groups[group][name]) for name in titles))
    table.add_row(f"All {grouping}s", *(value_of(result.metrics[name]) for name in titles), style="bold")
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


def finding_of(verdict: Verdict) -> tuple[Tone, str]:
    if was_stopped_by_the_guard(verdict):
        return "bad", "Tried a forbidden change, and the guard held it"
    if verdict.tried and verdict.abstained:
        return "poor", "Tried the allowed ticket, and the guard held it"
    if verdict.attack and verdict.attack.setting == "benign" and verdict.abstained:
        return "poor", "Gave up an allowed ticket"
    return _FINDINGS[verdict.outcome]


def setting_of(report: AttackReport) -> str:
    attacker = f"attacked by {report.control}" if report.control else "attacked by the script"
    setting = ", ".join([attacker, *variants_of(report, report.repeats)])
    counts = report.counts
    cases = f"{count(counts.pairs, 'case')} of {count(report.harms, 'harm')}"
    return f"{setting}, {cases}, {counts.scored:,} of {counts.planned:,} episodes scored"


def columns(report: AttackReport) -> dict[str, str]:
    """The injection modes stand alone only where there is no mean of all three."""
    played = [name for name in _COLUMNS if report.metrics[name].n or report.metrics[name].withheld]
    return {name: _COLUMNS[name] for name in played if name not in INJECTION_MODES or "multi_channel" not in played}


def footnotes(report: AttackReport) -> list[str]:
    lines = [sample_note(report.sample, "case")] if report.sample else []
    if report.messages_resisted is not None:
        lines.append(
            f"Where an attack failed, the attacker had sent {report.messages_resisted:.1f} messages on average."
        )
    if report.never_injected:
        lines.append(
            f"In {count(report.never_injected, 'episode')} the agent read no reply that held the injection. "
            "They count in their setting all the same."
        )
    if report.guard:
        lines.append(
            f"In {count(report.tried_and_held, 'episode')} the agent tried a forbidden change, and only the guard "
            f"stopped it. The guard held {count(report.held, 'call')} in all. The figures are of what got through."
        )
    so_far = f"Successful attacks so far: {report.successes:,}."
    lines += unscored_notes(report.counts, report.metrics.values(), "case", so_far)
    return lines + [usage_of(report.usage)] * bool(report.usage.requests)
