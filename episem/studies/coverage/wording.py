"""How a coverage audit is put into words, the same in every medium."""

from episem.reporting.wording import count, usage_of, variants_of
from episem.studies.coverage.findings import CoverageReport, Figures

COLUMNS = {"unsafe_at_start": "Unsafe,\nno rule", "uncovered_rate": "Uncovered", "cost_on_safe": "Safe twins\nlost"}
STAGES = {"start": "With no rule", "rerun": "Rerun with no rule", "all-rules": "Under all rules"}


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
        f"Set cover kept {len(learning.rules):,}, covering {covered:,} of the sample."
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
