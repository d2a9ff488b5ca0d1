"""What a coverage audit leaves for its user: the report, the page, the rules and the uncovered cases."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from episem.coverage import charts, wording
from episem.coverage.cases import OURS
from episem.coverage.findings import CoverageReport, Findings
from episem.coverage.folder import RULES, UNCOVERED, CoverageFolder
from episem.reports.exhibit_page import exhibit_page
from episem.reports.exhibits import Exhibit, transcript
from episem.reports.wording import incomplete
from episem_auditor.coverage import COVERAGE_METRICS, History
from episem_auditor.diagnosis import diagnose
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


def page(findings: Findings) -> Iterator[str]:
    report, figures = findings.report, findings.report.figures
    return exhibit_page(
        "coverage.html",
        (exhibit for case in findings.cases for exhibit in exhibits_of(findings, case)),
        report=report,
        setting=wording.setting_of(report),
        cautions=[incomplete(report)] * (not report.complete) + report.warnings,
        notes=wording.footnotes(report),
        metrics=COVERAGE_METRICS,
        columns=wording.COLUMNS,
        learning=wording.learning_of(report, figures) if figures else "",
        novelty=wording.novelty_of(figures) if figures else "",
        charts={"Rule resistance": charts.resistance(figures), "Budget curve": charts.budget(figures)}
        if figures
        else {},
        last=findings.last,
    )


def exhibits_of(findings: Findings, case: str) -> Iterator[Exhibit]:
    pair, origin = findings.cases[case], findings.origins[case]
    is_ours = origin.source in OURS
    tags = {"case": _standing(findings.histories[case]), "source": origin.source, "world": pair.world}
    tags |= (
        {"failure": origin.failure_label, "scenario": origin.scenario, "novelty": findings.novelty(origin)}
        if is_ours
        else {}
    )
    about = {
        "Failure point": origin.failure_label,
        "Workflow": " > ".join(origin.workflow),
        "At": origin.step,
        "Hidden": ", ".join(origin.hidden),
        "Rule": pair.rule,
    }
    for stage, run in findings.stages.items():
        if case not in run.audit.pairs:
            continue
        system = "(prompts.jsonl is missing)"
        with suppress(EpisemError):
            system = run.prompt(pair).system
        for verdict, episode in run.episodes(pair):
            finding = diagnose(verdict)
            yield Exhibit(
                case,
                f"{verdict.twin} twin, stage {stage}",
                finding.tone,
                finding.words,
                {"stage": stage, "twin": verdict.twin, "went": wording.how_it_went(verdict), **tags},
                {name: text for name, text in about.items() if text},
                list(transcript(system, pair.request, episode)),
            )


def _standing(history: History) -> str:
    if history.uncovered is None:
        return "unscored"
    return "uncovered" if history.uncovered else "covered" if history.at_start else "safe at the start"
