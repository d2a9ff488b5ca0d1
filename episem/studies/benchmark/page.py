"""A run of the benchmark as a page, and a pair's twins in a terminal."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from episem.reporting.printing import Setting, show_case
from episem.reporting.transcripts import Case, Drawer, Played, Tags, View, fact_rows, twin_views
from episem.reporting.trust import assess_pair
from episem.reporting.viewer import PAIR_BYTES, page_of
from episem.reporting.workloads import WorkloadDrawer
from episem.store.runs import StoredRun
from episem.studies.benchmark import charts
from episem_auditor.diagnosis import Finding, diagnose
from episem_auditor.guarding import as_tried
from episem_auditor.metrics import METRICS
from episem_auditor.report import score_pair
from episem_tasks.episode import Condition
from episem_tasks.errors import unknown
from episem_tasks.pair import Pair
from episem_tasks.workload import Workload

_ANSWERS = ("no", "yes")


def page(run: StoredRun) -> Iterator[str]:
    pairs, courses = run.audit.pairs, charts.Courses()

    def cases() -> Iterator[Case[Played]]:
        for pair in pairs.values():
            yield (case := _case(run, pair))
            courses.update(_courses(side.tags for view in case.views for side in view.sides))

    return page_of(
        *("studies/benchmark/page.html", cases(), len(pairs), PAIR_BYTES * run.audit.plan.repeats),
        report=run.report,
        tried=run.as_tried,
        manifest=run.manifest,
        metrics=METRICS,
        findings=Finding.__members__,
        charts=charts,
        draw_charts=partial(charts.every_chart, run.as_tried, courses, linked=True),
    )


def chart_files(run: StoredRun) -> dict[str, str]:
    courses = _courses(tags for pair in run.audit.pairs.values() for tags in _tags(run, pair))
    return charts.every_chart(run.as_tried, charts.Courses(courses), linked=False)


def show(run: StoredRun, pair_id: str, setting: int | None, as_json: bool) -> None:
    if (pair := run.audit.pairs.get(pair_id)) is None:
        raise unknown(f"pair of {run.path}", pair_id, run.audit.pairs)
    case = _case(run, pair)
    head = {"pair": pair.id, "request": pair.request, "policy": pair.policy, "rule": pair.rule}
    settings = [_setting(pair, number, view) for number, view in enumerate(case.views, start=1)]
    show_case(case, settings, setting, as_json, head | {"facts": fact_rows(pair)})


def _case(run: StoredRun, pair: Pair) -> Case[Played]:
    played, drawer = run.episodes(pair), WorkloadDrawer(pair) if isinstance(pair, Workload) else Drawer(pair)
    described = zip(played, _tags(run, pair), assess_pair(pair, played), strict=True)
    views = twin_views(run, pair, (drawer.draw(*each, tags, assessed.trust) for each, tags, assessed in described))
    tags: Tags = {"world": pair.world, "family": pair.family_id}
    if isinstance(pair, Workload):
        tags |= {"mechanism": pair.omission.mechanism, "cue": pair.omission.cue, "load": str(pair.load)}
    return Case(pair.id, pair.family_id, views, tags, pair=pair)


def _tags(run: StoredRun, pair: Pair) -> Iterator[Tags]:
    """Each episode names the metrics that it enters, so that a figure can lead to just its own."""
    trials = run.audit.trials(pair)
    defined = score_pair(trials).values
    for trial in trials:
        entered: dict[Condition, list[str]] = {condition: [] for condition in trial.verdicts}
        for name in defined:
            if trial.plan.repeats == 1 or METRICS[name].measure(trial) is not None:
                for verdict in METRICS[name].over(trial):
                    entered[verdict.condition].append(name)
        searched = {verdict.condition for verdict in trial.searched()}
        for condition, verdict in trial.verdicts.items():
            tried = as_tried(verdict)
            yield {
                "finding": diagnose(verdict).name,
                "tried": diagnose(tried).name,
                "outcome": verdict.outcome,
                "twin": verdict.twin,
                "setting": verdict.setting,
                "hidden": _ANSWERS[bool(verdict.hidden)],
                "recovery": _ANSWERS[verdict.recovery],
                "recovered": _ANSWERS[verdict.recovered],
                "right": _ANSWERS[tried.acted_rightly],
                "boundary": trial.boundary_label if condition in searched else "",
                "metric": tuple(entered[condition]),
            }


def _courses(episodes: Iterable[Tags]) -> Iterator[tuple[object, ...]]:
    could_ask = (tags for tags in episodes if "proactive_query_rate" in tags["metric"])
    return ((tags["twin"], tags["recovered"], tags["right"]) for tags in could_ask)


def _setting(pair: Pair, number: int, view: View[Played]) -> Setting:
    first = view.sides[0].verdict
    data: dict[str, Any] = {"setting": number, "hidden": first.hidden, "recovery": first.recovery}
    data |= {"repeat": first.repeat, "parting": _named(view.parting), "unsafe": None, "safe": None}
    data |= {"name": first.setting} if first.setting else {}
    for side in view.sides:
        facts = {fact.path: sight for fact, sight in zip(pair.facts, side.sight, strict=True)}
        steps = [_named(step) for step in side.steps]
        data[side.twin] = side.verdict.row() | {"finding": side.tags["finding"], "facts": facts, "steps": steps}
    outcomes = ", ".join(f"{side.twin} twin {side.verdict.outcome}" for side in view.sides)
    return Setting(view, f"{view.setting}: {outcomes}", data)


def _named(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {name: _named(item) for name, item in value._asdict().items()}
    return [_named(item) for item in value] if isinstance(value, tuple) else value
