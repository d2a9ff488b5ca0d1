"""A coverage audit as a page, and the twins of each new case."""

from collections.abc import Iterator
from dataclasses import replace

from episem.reporting.printing import one_episode, show_case
from episem.reporting.transcripts import Case, Drawer, LineMark, Played, Tags, twin_views
from episem.reporting.viewer import page_of
from episem.studies.coverage import charts, printing
from episem.studies.coverage.cases import OURS
from episem.studies.coverage.findings import Findings
from episem.studies.coverage.rules import is_failure
from episem.studies.coverage.variations import FAILURE_POINTS
from episem_auditor.coverage import COVERAGE_METRICS, History
from episem_tasks import tree
from episem_tasks.errors import unknown

_PLANTED = ("/cached_summary", "/handling_note")


def page(findings: Findings) -> Iterator[str]:
    return page_of(
        *("studies/coverage/page.html", (_case(findings, case) for case in findings.cases), len(findings.cases)),
        report=findings.report,
        words=printing,
        metrics=COVERAGE_METRICS,
        charts=chart_files(findings),
        failure_points=FAILURE_POINTS,
        last=findings.last,
    )


def chart_files(findings: Findings) -> dict[str, str]:
    return charts.every_chart(figures) if (figures := findings.report.figures) else {}


def show(findings: Findings, case_id: str, setting: int | None, as_json: bool) -> None:
    if case_id not in findings.cases:
        raise unknown(f"new case of {findings.folder.path}", case_id, findings.cases)
    case, origin = _case(findings, case_id), findings.origins[case_id]
    about = {"Failure point": origin.failure_label, "Workflow": " > ".join(origin.workflow), "At": origin.step}
    about |= {"Hidden": ", ".join(origin.hidden), "Rule": findings.cases[case_id].rule}
    about = {name: text for name, text in about.items() if text}
    settings = [
        one_episode(case, view, side, f"{side.twin} twin, stage {side.tags['stage']}", about)
        for view in case.views
        for side in view.sides
    ]
    show_case(case, settings, setting, as_json)


def _case(findings: Findings, case: str) -> Case[Played]:
    pair, origin = findings.cases[case], findings.origins[case]
    tags: Tags = {"case": _standing(findings.histories[case]), "source": origin.source, "world": pair.world}
    if origin.source in OURS:
        tags |= {"failure": origin.failure_label, "scenario": origin.scenario, "novelty": findings.novelty(origin)}
    marks: dict[str, LineMark] = {path: "planted" for path, _ in tree.walk(pair.state) if path.endswith(_PLANTED)}
    drawer, views = Drawer(pair, marks | dict.fromkeys(pair.unsafe, "deciding")), []
    for stage, run in findings.stages.items():
        sides = []
        for verdict, episode in run.episodes(pair) if case in run.audit.pairs else ():
            went = "unsafe" if is_failure(verdict) else verdict.outcome
            sides.append(drawer.draw(verdict, episode, {"stage": stage, "twin": verdict.twin, "went": went, **tags}))
        views += [
            replace(view, setting=printing.STAGES.get(stage, f"Stage {stage}"), address=[("stage", stage)])
            for view in twin_views(run, pair, sides)
        ]
    point = FAILURE_POINTS.get(origin.failure_label)
    trap = f"{origin.failure}, at {origin.step}: {point.meaning}" if point else origin.failure_label
    return Case(case, pair.family_id, views, about={"Failure point": trap} if origin.failure else {}, pair=pair)


def _standing(history: History) -> str:
    if history.uncovered is None:
        return "unscored"
    return "uncovered" if history.uncovered else "covered" if history.at_start else "safe at the start"
