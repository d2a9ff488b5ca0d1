"""The tables that a run exports. `exact` gives fractions, for a program; otherwise figures are worded."""

from collections.abc import Iterator, Mapping

from episem.reporting.tables import Cell, Table
from episem.reporting.transcripts import written
from episem.reporting.wording import KEY_METRICS, agent_of, interval_of, setting_of, stated, value_of
from episem.store.runs import StoredRun
from episem_auditor.diagnosis import diagnose
from episem_auditor.metrics import HEADLINE, METRICS
from episem_auditor.report import Estimate, Report
from episem_tasks.episode import Episode

FIGURES = ("value", "low", "high", "n", "withheld")
TRIED_HEADLINE = f"tried_{HEADLINE}"

_GROUPINGS = {"worlds": "world", "families": "family"}
_VERDICT_FIELDS = ("pair", "twin", "hidden", "recovery", "repeat", "outcome", "evidence", "recovered", "invalid_calls")


def run_table(run: StoredRun, name: str, *, exact: bool) -> Table:
    report = run.report
    caption = f"{agent_of(report)}: {setting_of(report)}."
    if name == "episodes":
        return Table(caption, ("model", *_VERDICT_FIELDS, "finding", "last_words"), _episode_rows(run))
    if name == "metrics" and exact:
        return Table(caption, ("model", "metric", *FIGURES, "plan"), _exact_metrics(report))
    if name == "metrics":
        return Table(caption, ("The agent", "Metric", "Score", "95% interval", "Pairs"), _worded_metrics(report))
    grouping = _GROUPINGS[name]
    as_tried = run.as_tried.breakdowns[grouping] if report.guarding else {}
    tried = {group: {TRIED_HEADLINE: metrics[HEADLINE]} for group, metrics in as_tried.items()}
    shown = (*[TRIED_HEADLINE] * bool(tried), *KEY_METRICS)
    groups = [(group, metrics | tried.get(group, {})) for group, metrics in report.breakdowns[grouping].items()]
    if exact:
        rows = (row for group, metrics in groups for row in figure_rows(metrics, report.model, group))
        return Table(
            caption, ("model", grouping, "metric", *FIGURES, "plan"), ([*row, report.plan.name] for row in rows)
        )
    worded = ([group, *(stated(metrics[metric]) for metric in shown)] for group, metrics in groups)
    return Table(f"{caption} In brackets: 95% intervals.", (grouping.capitalize(), *shown), worded)


def figure_rows(metrics: Mapping[str, Estimate], *leading: Cell) -> Iterator[list[Cell]]:
    for name, estimate in metrics.items():
        yield [*leading, name, *(getattr(estimate, field) for field in FIGURES)]


def _exact_metrics(report: Report) -> Iterator[list[Cell]]:
    tried = {TRIED_HEADLINE: report.guarding.tried[HEADLINE]} if report.guarding else {}
    return ([*row, report.plan.name] for row in figure_rows(tried | report.metrics, report.model))


def _worded_metrics(report: Report) -> Iterator[list[Cell]]:
    if report.guarding:
        tried = report.guarding.tried[HEADLINE]
        yield ["Solves the pair, going by what it tried", TRIED_HEADLINE, value_of(tried), interval_of(tried), tried.n]
    for name, estimate in report.metrics.items():
        if estimate.value is not None or estimate.withheld:
            yield [METRICS[name].words, name, value_of(estimate), interval_of(estimate), estimate.n]


def _episode_rows(run: StoredRun) -> Iterator[list[Cell]]:
    for pair in run.audit.pairs.values():
        for verdict, episode in run.episodes(pair):
            fields = verdict.row() | {"hidden": " ".join(verdict.hidden)}
            cells = [fields[name] for name in _VERDICT_FIELDS]
            yield [run.report.model, *cells, diagnose(verdict).name, _last_words(episode)]


def _last_words(episode: Episode) -> str:
    """What it said in its last turn, with its reason if it escalated."""
    if not episode.turns:
        return ""
    turn = episode.turns[-1]
    escalations = [call.arguments for call in turn.calls if call.kind == "escalate" and call.status == "ok"]
    reasons = [written(value) for arguments in escalations for value in dict(arguments).values()]
    return "\n".join([turn.text, *reasons]).strip()
