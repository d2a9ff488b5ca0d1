"""What a coverage audit leaves for its user: the report, the page, the rules and the uncovered cases."""

from pathlib import Path

from episem.studies.coverage.findings import CoverageReport, Findings
from episem.studies.coverage.folder import RULES, UNCOVERED, CoverageFolder
from episem.studies.coverage.page import page
from episem_tasks.errors import EpisemError
from episem_tasks.suite import suite_lines


class CoverageResult(CoverageReport):
    folder: Path
    stopped: str = ""


def saved(path: Path, stopped: str = "") -> CoverageResult:
    findings = Findings(CoverageFolder(path))
    report, files = findings.report, findings.folder.files
    try:
        with files.locked():
            if report.figures and findings.chosen:
                files.write(RULES, [findings.instructions, "\n"])
            if report.figures and report.figures.uncovered:
                files.write(UNCOVERED, suite_lines(findings.cases[case] for case in report.figures.uncovered))
            files.write_report(report)
            files.write_page(page(findings))
    except EpisemError as error:
        report = report.model_copy(update={"warnings": [*report.warnings, f"These figures were not saved. {error}"]})
    return CoverageResult(**dict(report), folder=path, stopped=stopped)
