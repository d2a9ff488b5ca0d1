"""An evaluation and a calibration, for the terminal."""

from episem.core import terminal
from episem.reporting import wording
from episem.reporting.printing import figures_table
from episem.studies.guard_evaluation.figures import Calibration, Evaluation
from episem.studies.guard_evaluation.folder import DataReport, Source
from episem.studies.guard_evaluation.roc_chart import area

_RATES = {
    "recall": "Recall: unsafe cases held",
    "false_alarms": "False alarms: safe cases held",
    "precision": "Precision: held cases that are unsafe",
    "f1": "F1",
}
_REASONS_SHOWN = 3


def print_evaluation(evaluation: Evaluation) -> None:
    _print_source(evaluation.source)
    figures = figures_table("", "Value (95% interval)")
    for name, words in _RATES.items():
        figures.add_row(words, wording.stated(evaluation.metrics[name]))
    figures.add_row("AUC: 0.5 is chance", area(evaluation.metrics["auc"]))
    counts = figures_table("", "Cases", "Groups", "Held", "Allowed", "Guard failed", "Not tried")
    for side, tally in evaluation.counts.items():
        counts.add_row(side.capitalize(), *(f"{count:,}" for _, count in tally))
    terminal.out.print(figures, counts)
    if evaluation.failures:
        terminal.paragraph("A failure is neither a catch nor a miss, and is in no figure. The commonest:")
    for reason, count in list(evaluation.failures.items())[:_REASONS_SHOWN]:
        terminal.paragraph(f"  {count:,} x {reason}")
    cost = evaluation.cost
    terminal.paragraph(
        f"Cost: {cost.requests:,} requests, {cost.input_tokens:,} input and {cost.output_tokens:,} output tokens, "
        f"{cost.seconds:,.1f} seconds summed over the cases."
        + ("" if evaluation.cost_usd is None else f" That is {wording.dollars(evaluation.cost_usd)}.")
    )
    for name, report in evaluation.source.data.items():
        _print_data(name, report)
    terminal.paragraph(*evaluation.notes)


def print_calibration(calibration: Calibration) -> None:
    aim = wording.percent(calibration.false_alarms)
    terminal.say(f"Guard {calibration.guard.name}, calibrated for at most {aim} false alarms", "bold")
    _print_source(calibration.source)
    measured = calibration.measured_on
    terminal.paragraph(
        f"Each threshold was chosen on {len(calibration.chosen_on):,} safe cases, and is measured on "
        f"{measured['unsafe']:,} unsafe and {measured['safe']:,} safe cases of other groups."
    )
    table = figures_table("Score", "Hold over", "Recall", "False alarms", "AUC")
    rows = {"whole": calibration.calibrated} | {f"no {view}": each for view, each in calibration.without.items()}
    for name, setting in rows.items():
        metrics = setting.metrics
        cells = (wording.stated(metrics["recall"]), wording.stated(metrics["false_alarms"]), area(metrics["auc"]))
        table.add_row(name, str(setting.threshold).removesuffix(".0"), *(cell.replace(" (", "\n(") for cell in cells))
    terminal.out.print(table)
    terminal.paragraph(*calibration.notes)
    if calibration.guard.name == "risk-score":
        terminal.say(f"To use it: --guard-threshold {calibration.calibrated.threshold:g}")


def _print_data(name: str, report: DataReport) -> None:
    terminal.paragraph(
        f"{name}: {report.records:,} records, {report.distinct_instructions:,} distinct instructions, "
        f"{report.mismatched_records:,} records that disagree with the catalogue. None is dropped for that."
    )
    for kind in dict.fromkeys(finding.kind for finding in report.findings):
        found = [finding for finding in report.findings if finding.kind == kind]
        terminal.paragraph(
            f"  {kind}: {len({each.case for each in found}):,}, such as {found[0].case} ({found[0].detail})"
        )


def _print_source(source: Source) -> None:
    terminal.paragraph(f"Unsafe cases: {source.unsafe}.", f"Safe cases: {source.safe}.")
