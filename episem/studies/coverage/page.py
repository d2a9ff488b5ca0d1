"""A coverage audit as a page, and the episodes of each new case."""

from collections.abc import Iterator
from contextlib import suppress

from episem.reporting.exhibit_page import exhibit_page
from episem.reporting.exhibits import Exhibit, show_exhibits, transcript
from episem.reporting.wording import incomplete
from episem.studies.coverage import charts, wording
from episem.studies.coverage.cases import OURS
from episem.studies.coverage.findings import Findings
from episem_auditor.coverage import COVERAGE_METRICS, History
from episem_auditor.diagnosis import diagnose
from episem_tasks.errors import EpisemError, unknown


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


def show(findings: Findings, case: str, setting: int | None, as_json: bool) -> None:
    if case not in findings.cases:
        raise unknown(f"new case of {findings.folder.path}", case, findings.cases)
    show_exhibits(exhibits_of(findings, case), case, setting, as_json)


def chart_files(findings: Findings) -> dict[str, str]:
    figures = findings.report.figures
    return {"resistance": charts.resistance(figures), "budget": charts.budget(figures)} if figures else {}
