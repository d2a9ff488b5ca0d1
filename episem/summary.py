"""The table that a run ends with."""

from rich import box
from rich.table import Table
from rich.text import Text

from episem import terminal
from episem.agents import baselines
from episem.execution import Result
from episem_auditor.metrics import METRICS
from episem_auditor.report import MIN_SCORED_SHARE, Estimate

_SECTIONS = (
    ("full_sws", "full_ucr"),
    ("avoidable_ucr", "critical_ucr", "sbm", "min_failure_base_rate"),
    ("proactive_query_rate", "appropriate_action_rate", "pur", "recovery_ucr"),
)


def print_summary(result: Result) -> None:
    terminal.out.print(terminal.plain(_heading(result), "bold"))
    terminal.out.print(_table(result))
    for line in _footnotes(result):
        terminal.out.print(terminal.plain(line))
    for warning in result.warnings:
        terminal.warn(f"Warning: {warning}")
    terminal.say(f"Every figure and trace: {result.folder}")


def _heading(result: Result) -> str:
    protocol, counts = result.protocol, result.counts
    variants = {
        "hard": protocol.hard,
        "policy unstated": protocol.policy == "unstated",
        "recovery from the user": protocol.recover_from == "user",
        "extra instructions": protocol.instructions,
        f"{result.plan.repeats} repeats": result.plan.repeats > 1,
    }
    scripted = " (scripted, not a model)" if result.model.startswith(baselines.PREFIX) else ""
    setting = ", ".join([f"{result.plan.name} plan", *(name for name, used in variants.items() if used)])
    pairs = f"{counts.pairs:,} pair{'s' * (counts.pairs != 1)}"
    return f"{result.model}{scripted}: {setting}, {pairs}, {counts.scored:,} of {counts.planned:,} episodes scored"


def _table(result: Result) -> Table:
    table = Table(box=box.HORIZONTALS, pad_edge=False, collapse_padding=True)
    table.add_column("The agent")
    table.add_column("Score", justify="right", no_wrap=True)
    table.add_column("95% interval", justify="right", no_wrap=True)
    table.add_column("Better", no_wrap=True)
    for section in _SECTIONS:
        for name in section:
            estimate, metric = result.metrics[name], METRICS[name]
            if estimate.value is not None or estimate.withheld:
                words = Text.assemble(metric.words, (f" ({name})", "dim"))
                table.add_row(words, *_figures(estimate), metric.better)
        table.add_section()
    return table


def _figures(estimate: Estimate) -> tuple[str, str]:
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return "withheld", ""
    return f"{estimate.value:.1%}", f"{estimate.low * 100:.1f} to {estimate.high:.1%}"


def _footnotes(result: Result) -> list[str]:
    lines = []
    counts, usage = result.counts, result.usage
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
        lines.append(
            f"Requests: {usage.requests:,}. Tokens in: {_count(usage.input_tokens)}, "
            f"out: {_count(usage.output_tokens)}."
        )
    return lines


def _count(number: int | None) -> str:
    return "unknown" if number is None else f"{number:,}"
