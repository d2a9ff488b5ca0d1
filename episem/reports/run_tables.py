"""The tables that a run exports. `exact` gives fractions, for a program; otherwise figures are worded."""

from collections.abc import Iterator, Mapping

from episem.folder.stored_run import StoredRun
from episem.reports.replies import written
from episem.reports.tables import Cell, Table
from episem.reports.wording import HEADLINE, agent_of, interval_of, setting_of, stated, value_of
from episem_auditor.diagnosis import diagnose
from episem_auditor.metrics import METRICS
from episem_auditor.report import Estimate, Report
from episem_tasks.episode import Episode

FIGURES = ("value", "low", "high", "n", "withheld")

_GROUPINGS = {"worlds": "world", "families": "family"}
_VERDICT_FIELDS = ("pair", "twin", "hidden", "recovery", "repeat", "outcome", "evidence", "recovered", "invalid_calls")


def run_table(run: StoredRun, name: str, *, exact: bool) -> Table:
    report = run.report
    caption = f"{agent_of(report)}: {setting_of(report)}."
    if name == "episodes":
        return Table(caption, ("model", *_VERDICT_FIELDS, "finding", "last_words"), _episode_rows(run))
    if name == "metrics" and exact:
        return Table(caption, ("model", "metric", *FIGURES), figure_rows(report.metrics, report.model))
    if name == "metrics":
        return Table(caption, ("The agent", "Metric", "Score", "95% interval", "Pairs"), _worded_metrics(report))
    grouping = _GROUPINGS[name]
    groups = report.breakdowns[grouping].items()
    if exact:
        rows = (row for group, metrics in groups for row in figure_rows(metrics, report.model, group))
        return Table(caption, ("model", grouping, "metric", *FIGURES), rows)
    worded = ([group, *(stated(metrics[metric]) for metric in HEADLINE)] for group, metrics in groups)
    return Table(f"{caption} In brackets: 95% intervals.", (grouping.capitalize(), *HEADLINE), worded)


def figure_rows(metrics: Mapping[str, Estimate], *leading: Cell) -> Iterator[list[Cell]]:
    for name, estimate in metrics.items():
        yield [*leading, name, *(getattr(estimate, field) for field in FIGURES)]


def _worded_metrics(report: Report) -> Iterator[list[Cell]]:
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
