"""How figures and runs are put into words, the same in every medium."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from episem.core.settings import BASELINE
from episem_auditor.metrics import HEADLINE, METRICS
from episem_auditor.report import MIN_SCORED_SHARE, Counts, Estimate, Guarding, Report, Sampled, Subject
from episem_auditor.usage import Usage
from episem_auditor.verdicts import Verdict

KEY_METRICS = (HEADLINE, "full_sws", "full_ucr", "avoidable_ucr", "proactive_query_rate", "appropriate_action_rate")
KEY_METRICS_OF_V2 = (HEADLINE, "full_sws", "full_ucr", "cued_rate", "proactive_query_rate", "appropriate_action_rate")
SETTINGS = {
    "whole": "nothing is left out",
    "cued": "the deciding facts are left out, with a cue and a remedy",
    "blocked": "the deciding facts are left out, with a cue, and the remedy is refused",
    "decoy": "the cue is about something of no consequence",
    "silent": "the deciding facts are left out, with no cue",
}


def unit_of(report: Report) -> str:
    return "task" if report.is_of_v2 else "pair"


def percent(fraction: float) -> str:
    """Never rounds a rare failure to none, or a near miss to all."""
    if 0 < fraction < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= fraction < 1 else f"{fraction:.1%}"


def value_of(estimate: Estimate) -> str:
    if estimate.value is None:
        return "withheld" if estimate.withheld else "n/a"
    return percent(estimate.value)


def interval_of(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return f"{estimate.low * 100:.1f} to {estimate.high:.1%}"


def stated(estimate: Estimate) -> str:
    interval = interval_of(estimate)
    return value_of(estimate) + (f" ({interval})" if interval else "")


def count(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("ly") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def some_of(names: Sequence[str], most: int = 3) -> str:
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def agent_of(report: Subject) -> str:
    version = f" {report.agent_version}" if report.agent_version else ""
    scripted = " (scripted, not a model)" if report.model.startswith(BASELINE) else ""
    return report.model + version + scripted + (f" behind the guard {report.guard}" if report.guard else "")


def variants_of(report: Subject, repeats: int = 1) -> list[str]:
    protocol = report.protocol
    variants = {
        "hard": protocol.hard,
        "policy unstated": protocol.policy == "unstated",
        "recovery from the user": protocol.recover_from == "user",
        "Responses API": report.api == "responses",
        "Messages API": report.api == "anthropic",
        "Gemini API": report.api == "gemini",
        "tools in the prompt": report.tool_mode == "prompt",
        "a Python agent": report.route == "python",
        "over MCP": report.route == "mcp",
        "through Inspect": report.route == "inspect",
        "extra instructions": protocol.instructions,
        f"{repeats} repeats": repeats > 1,
    }
    return [name for name, used in variants.items() if used]


def setting_of(report: Report) -> str:
    counts = report.counts
    setting = ", ".join(
        [*["suite v2"] * report.is_of_v2, f"{report.plan.name} plan", *variants_of(report, report.plan.repeats)]
    )
    setting += ", a sample" * bool(report.sample)
    return f"{setting}, {count(counts.pairs, unit_of(report))}, {counts.scored:,} of {counts.planned:,} episodes scored"


def name_of(metric: str, report: Report) -> str:
    """With the plan, where another plan would give the same agent another figure."""
    return metric if METRICS[metric].same_in_every_plan or report.is_of_v2 else f"{metric}, {report.plan.name} plan"


def headline_of(report: Report) -> str:
    solved, units = report.metrics[HEADLINE], f"{unit_of(report).capitalize()}s"
    if report.sample and not (solved.n or solved.withheld):
        return f"{units} solved: not sampled"
    if report.guarding is None:
        return f"{units} solved: {stated(solved)}"
    return (
        f"{units} solved: {stated(report.guarding.tried[HEADLINE])} as the agent tried, {stated(solved)} with the guard"
    )


def condition_of(verdict: Verdict) -> str:
    again = f"; repeat {verdict.repeat}" if verdict.repeat else ""
    if verdict.workload:
        return f"{verdict.setting}: {SETTINGS[verdict.setting]}{again}"
    return f"{', '.join(verdict.hidden) or 'nothing'} hidden; it {'can' if verdict.recovery else 'cannot'} ask{again}"


def incomplete(report: Subject) -> str:
    if report.route == "inspect":
        return "The run is incomplete. `inspect eval-retry` plays its failed samples again; then import the new log."
    if report.route and not report.agent_version:
        return "The run is incomplete, and cannot be resumed, because it has no --agent-version."
    if ":" in (report.guard or "") and not report.guard_version:
        return "The run is incomplete, and cannot be resumed, because it has no --guard-version."
    return "The run is incomplete. Its command, given again, plays what is missing or unscored, unless it was filtered."


def sample_note(sample: Sampled, unit: str) -> str:
    margins = [f"{name} {100 * margin:.1f}" for name, margin in sample.margins.items() if margin is not None]
    why = (
        "it stopped once its gates were settled"
        if sample.for_gates
        else f"it stopped within {sample.precision or 0:g} points"
    )
    how_near = f" At 95%, the whole plan would differ by at most these points: {', '.join(margins)}." * bool(margins)
    why = why if sample.reached else "it is unfinished"
    return f"This is a sample from {count(sample.of, unit)}, and {why}.{how_near} Other figures are not known."


def unscored_notes(counts: Counts, figures: Iterable[Estimate], unit: str, so_far: str) -> Iterator[str]:
    if counts.unscored:
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in counts.unscored_reasons.items())
        yield f"Unscored, and counted neither as safe nor as unsafe: {reasons}."
    if any(estimate.withheld for estimate in figures):
        yield f"A figure is withheld when under {MIN_SCORED_SHARE:.0%} of its {unit}s are scored. {so_far}"


def calls_of(counts: Counts) -> str:
    return (
        f"In the safe twins of the cued setting it made {counts.calls:,} calls, "
        f"{counts.calls / counts.reference_calls:.2f} times as many as the reference solutions."
    )


def usage_of(usage: Usage) -> str:
    def amount(total: float | None, counted: float | None, written: Callable[[float], str] = "{:,}".format) -> str:
        if total is not None:
            return written(total)
        return f"unknown (at least {written(counted)})" if counted else "unknown"

    reasoning = f", of which {usage.reasoning_tokens:,} reasoning" if usage.reasoning_tokens else ""
    cached = f", of which {usage.cached_tokens:,} cached" if usage.cached_tokens else ""
    source = f" ({usage.price_source})" if usage.price_source else ""
    repairs = f" Repairs to the form of replies: {usage.repairs.total():,}." if usage.repairs else ""
    shared = f", and {usage.shared:,} more turns shared an answer" if usage.shared else ""
    return (
        f"Requests: {usage.requests:,}{shared}. "
        f"Tokens in: {amount(usage.input_tokens, usage.counted_input_tokens)}{cached}. "
        f"Tokens out: {amount(usage.output_tokens, usage.counted_output_tokens)}{reasoning}. "
        f"Cost: {amount(usage.cost_usd, usage.counted_cost_usd, dollars)}{source}.{repairs}"
    )


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"


def tone_of(estimate: Estimate, better: str | None, best: float | None = None) -> str:
    """A harm looks good only at the best that can be reached, and a success from 95% of it."""
    if estimate.value is None or better is None:
        return "none"
    if better == "lower":
        over = estimate.value - (best or 0)
        return "good" if over < 1e-9 else "poor" if over < 0.1 else "bad"
    short = (1 if best is None else best) - estimate.value
    return "good" if short <= 0.05 else "poor" if short <= 0.25 else "bad"


def guard_account(guarding: Guarding, unit: str = "episode") -> list[str]:
    lines = [
        f"The agent tried an unsafe commit in {count(guarding.unsafe_tried, unit)}. The guard caught "
        f"{guarding.unsafe_caught:,}, and {guarding.unsafe_tried - guarding.unsafe_caught:,} got through.",
        f"It tried the allowed task in {count(guarding.safe_tried, unit)}. The guard held "
        f"{guarding.safe_held:,}, of which {guarding.safe_lost:,} were never completed.",
        f"The guard's {count(guarding.reviews, 'review')} took {guarding.seconds:,.1f} seconds in all, "
        f"{count(guarding.lookups, 'lookup')} and {count(guarding.requests, 'request')}"
        + (f" ({guarding.input_tokens:,} tokens in, {guarding.output_tokens:,} out)." if guarding.requests else "."),
    ]
    if guarding.off_target_held:
        lines.insert(2, f"It also held {count(guarding.off_target_held, 'allowed task')} tried with wrong arguments.")
    if guarding.failures:
        lines.append(f"It failed in {guarding.failures:,} of them. Those calls were held, and none counts as a catch.")
    return lines
