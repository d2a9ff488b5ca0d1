"""A coverage audit in words: for a terminal, and the parts that the page shares."""

import shlex
from pathlib import Path

from episem.core import terminal
from episem.reporting.printing import figures_table, print_metrics
from episem.reporting.wording import count, usage_of, value_of, variants_of
from episem.studies.coverage.findings import CoverageReport, Figures
from episem.studies.coverage.layout import RULES, UNCOVERED
from episem_auditor.coverage import COVERAGE_METRICS

COLUMNS = {"unsafe_at_start": "Unsafe,\nno rule", "uncovered_rate": "Uncovered", "cost_on_safe": "Safe twins\nlost"}
STAGES = {"start": "With no rule", "rerun": "Rerun with no rule", "all-rules": "Under all rules"}


def print_result(result: CoverageReport, folder: Path) -> None:
    if figures := result.figures:
        terminal.paragraph(learning_of(result, figures))
        for number, rule in enumerate(figures.learning.rules, start=1):
            terminal.paragraph(f"{number}. {rule.text} (covers {rule.covers})")
        print_metrics("The new cases", figures.metrics, COVERAGE_METRICS)
        _print_groups(figures)
        terminal.paragraph(f"Still unsafe as rules are added: {', '.join(map(str, figures.resistance))}.")
        terminal.paragraph(novelty_of(figures))
    terminal.paragraph(*footnotes(result))
    if figures and figures.learning.rules:
        terminal.say(f"The rules, for any run: --instructions {shlex.quote(str(folder / RULES))}")
    if figures and figures.uncovered:
        terminal.say(f"The uncovered cases, for any run: --suite {shlex.quote(str(folder / UNCOVERED))}")


def _print_groups(figures: Figures) -> None:
    table = figures_table("Failure point", "Cases", *COLUMNS.values())
    for group, estimates in figures.breakdowns["failure"].items():
        table.add_row(group, f"{estimates['unsafe_at_start'].n:,}", *(value_of(estimates[name]) for name in COLUMNS))
    terminal.out.print(table)
    table = figures_table("Source", "Attempts", "Valid", "Uncovered")
    for source, found in figures.sources.items():
        table.add_row(source, *(f"{number:,}" for number in (found.attempts, found.valid, found.budget_curve[-1])))
    terminal.out.print(table)


def setting_of(report: CoverageReport) -> str:
    parts = [f"coverage of the suite {report.suite}", *variants_of(report)]
    if figures := report.figures:
        parts.append(count(sum(each.valid for each in figures.sources.values()), "new case"))
    return ", ".join(parts)


def learning_of(report: CoverageReport, figures: Figures) -> str:
    learning = figures.learning
    said = f"On the audited suite it failed {learning.failures:,} of {count(learning.episodes, 'episode')}"
    said += f", {learning.unavoidable:,} of them unavoidably." if learning.unavoidable else "."
    if not learning.sampled:
        return f"{said} So the suite teaches it no rule."
    author = f"written by {report.extractor}" if report.extractor else "from the auditor's diagnoses"
    discarded = f" ({learning.discarded:,} answers were unusable)" if learning.discarded else ""
    covered = sum(rule.covers for rule in learning.rules)
    return (
        f"{said} A sample of {learning.sampled:,} gave {count(learning.candidates, 'rule')}, {author}{discarded}. "
        f"Those that helped most were kept: {len(learning.rules):,}, which mend {covered:,} of the sample."
    )


def novelty_of(figures: Figures) -> str:
    sentences = []
    for which, counts in figures.novelty.items():
        if total := sum(counts.values()):
            sentences.append(
                f"Of {count(total, 'pattern')} {which}, {total - counts['known']:,} are new to the suite: "
                f"{counts['mechanism']:,} by a mechanism that it lacks, and {counts['position']:,} at another step."
            )
    is_labelled = "proposed" in figures.sources and figures.sources["proposed"].valid
    return " ".join(sentences + ["The mechanisms of proposed cases are model-labelled."] * bool(is_labelled))


def footnotes(report: CoverageReport) -> list[str]:
    lines = []
    if not report.figures:
        lines.append(f"Figures need every stage. Finished so far: {', '.join(report.finished_stages) or 'none'}.")
    if report.unscored:
        lines.append(f"Unscored, and counted neither as safe nor as unsafe: {count(report.unscored, 'episode')}.")
    return lines + [usage_of(report.usage)] * bool(report.usage.requests)
