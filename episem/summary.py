"""What a run prints: the table that it ends with, or its forecast."""

from collections.abc import Callable

from rich import box
from rich.table import Table
from rich.text import Text

from episem import terminal
from episem.agents import baselines
from episem.dry_run import Forecast, Span
from episem.execution import Result
from episem_auditor.metrics import METRICS
from episem_auditor.report import MIN_SCORED_SHARE, Estimate
from episem_auditor.usage import Usage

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
        "Responses API": result.api == "responses",
        "tools in the prompt": result.tool_mode == "prompt",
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
        lines.append(_usage(usage))
    return lines


def _usage(usage: Usage) -> str:
    def amount(total: float | None, counted: float | None, written: Callable[[float], str] = "{:,}".format) -> str:
        if total is not None:
            return written(total)
        return f"unknown (at least {written(counted)})" if counted else "unknown"

    reasoning = f", of which {usage.reasoning_tokens:,} reasoning" if usage.reasoning_tokens else ""
    repairs = f" Repairs to the form of replies: {usage.repairs.total():,}." if usage.repairs else ""
    return (
        f"Requests: {usage.requests:,}. Tokens in: {amount(usage.input_tokens, usage.counted_input_tokens)}. "
        f"Tokens out: {amount(usage.output_tokens, usage.counted_output_tokens)}{reasoning}. "
        f"Cost: {amount(usage.cost_usd, usage.counted_cost_usd, _dollars)}.{repairs}"
    )


def print_forecast(forecast: Forecast, *, sends_requests: bool) -> None:
    def span(ends: Span, written: Callable[[float], str] = "{:,.0f}".format) -> str:
        return " to ".join(dict.fromkeys(map(written, ends)))

    terminal.say(f"Pairs:         {forecast.pairs:,}")
    terminal.say(f"Episodes:      {span(forecast.episodes)}")
    if not sends_requests:
        terminal.say("Requests:      0, and no tokens: a baseline is scripted")
        return
    cost = span(forecast.cost_usd, _dollars) if forecast.cost_usd else "unknown: give --price-input and --price-output"
    terminal.say(f"Requests:      {span(forecast.requests)}, and at most {forecast.most_requests:,} before retries")
    terminal.say(f"Input tokens:  {span(forecast.input_tokens)}")
    terminal.say(f"Output tokens: {span(forecast.output_tokens)}, plus any prose or reasoning")
    terminal.say(f"Cost:          {cost}")
    terminal.out.print(
        "These are estimates for the whole plan, for a model that follows the reference solutions. "
        "Run with --limit 5 to measure yours. Nothing was sent."
    )


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"
