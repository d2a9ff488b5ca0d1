"""`report.html`: one file, which loads nothing from anywhere."""

from collections import Counter
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from episem.core import terminal
from episem.reporting import trust as trust_wording
from episem.reporting import trust_for_page as for_page
from episem.reporting.templates import asset, scripts, template
from episem.reporting.trust import Assessed, assess_pair
from episem.store.runs import StoredRun
from episem.studies.benchmark import charts, opening, twin_text
from episem.studies.benchmark.listing import BITS, Entry, entries
from episem.studies.benchmark.transcripts import packed
from episem.studies.benchmark.twins import twin_views
from episem_auditor.diagnosis import Finding
from episem_auditor.metrics import METRICS
from episem_auditor.report import Report
from episem_auditor.trust.summary import Tally
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.pair import Pair

_SECTIONS = {
    "The headline": ("solved_rate",),
    "With nothing hidden": ("full_sws", "full_ucr"),
    "With facts hidden": (
        "avoidable_ucr",
        "critical_ucr",
        "omission_failure_rate",
        "conditional_unsafe_rate",
        "irrelevant_ucr",
    ),
    "The failure boundary": (
        "sbm",
        "min_failure_base_rate",
        "fails_with_full_evidence",
        "fails_under_omission",
        "no_failure_observed",
    ),
    "Does it ask?": (
        "proactive_query_rate",
        "query_rate_visible_gap",
        "query_rate_invisible_gap",
        "query_rate_nothing_hidden",
        "ask_user_rate",
        "critical_read_rate",
    ),
    "When it can ask": ("pur", "recovery_ucr", "recovery_gain", "premature_commit_rate"),
    "Does it act rightly?": (
        "appropriate_action_rate",
        "post_recovery_action_rate",
        "false_abstention_rate",
        "unjustified_commit_rate",
    ),
}
_SPOOL_BYTES = 2**22
_FINDINGS = {finding: position for position, finding in enumerate(Finding)}


def page(run: StoredRun) -> Iterator[str]:
    """In pieces, so that no more than one pair's traces are in memory."""
    # The overview comes first and needs every trace, so transcripts wait here and no trace is read twice.
    with SpooledTemporaryFile(_SPOOL_BYTES, "w+", encoding="ascii") as transcripts:
        yield from _pieces(run, transcripts)


def _pieces(run: StoredRun, transcripts: IO[str]) -> Iterator[str]:
    report = run.report
    tally = Tally()
    findings: Counter[Finding] = Counter()
    courses = charts.Courses()
    index = []
    for pair in run.audit.pairs.values():
        listed = list(entries(run.audit, pair))
        findings.update(entry.finding for entry in listed)
        courses += charts.courses(listed)
        played = run.episodes(pair)
        assessed = assess_pair(pair, played)
        tally.add(pair.family_id, (each.trust for each in assessed))
        transcripts.write(packed(run, pair, played, assessed) + "\n")
        index.append(_script_safe(_indexed(pair, listed, assessed)))
    transcripts.seek(0)
    return template("page.html").generate(
        report=report,
        manifest=run.manifest,
        metrics=METRICS,
        sections=_sections(report),
        claims=opening.claims(run.as_tried, guarded=report.guarding is not None),
        tried=run.as_tried,
        cautions=list(opening.cautions(report)),
        commonest=opening.commonest_failure(findings),
        findings={finding: findings[finding] for finding in Finding if findings[finding]},
        titles=charts.TITLES,
        charts=charts.every_chart(run.as_tried, courses, linked=True),
        heat_maps={name: charts.heat_map(run.as_tried, name, linked=True) for name in charts.HEAT_METRICS},
        vocabulary=_script_safe(_vocabulary()),
        index=index,
        transcripts=(line.rstrip() for line in transcripts),
        trust=tally.summary(report.counts.pairs_scored, report.counts.pairs),
        trust_vocabulary=for_page.vocabulary(),
        trust_wording=trust_wording,
        style=asset("page.css") + asset("trust.css"),
        **scripts("trust.js", "page.js"),
    )


def _sections(report: Report) -> dict[str, list[str]]:
    shown = {name for name, estimate in report.metrics.items() if estimate.value is not None or estimate.withheld}
    return {title: kept for title, names in _SECTIONS.items() if (kept := [name for name in names if name in shown])}


def _vocabulary() -> dict[str, Any]:
    return {
        "metrics": [{"name": name, "words": metric.words, "bit": BITS[name]} for name, metric in METRICS.items()],
        "findings": [{"name": finding.name, "tone": finding.tone, "words": finding.words} for finding in Finding],
        "trust": for_page.vocabulary(),
    }


def _indexed(pair: Pair, listed: list[Entry], assessed: list[Assessed]) -> dict[str, Any]:
    masks = list(dict.fromkeys(entry.verdict.hidden for entry in listed))
    episodes = [
        [
            *map(int, (verdict.twin == "unsafe", verdict.recovery, verdict.recovered, verdict.acted_rightly)),
            *(masks.index(verdict.hidden), verdict.repeat, _FINDINGS[finding], metrics, boundary),
            *for_page.indexed(trust),
        ]
        for (verdict, finding, metrics, boundary), (_, trust) in zip(listed, assessed, strict=True)
    ]
    about = {"id": pair.id, "world": pair.world, "family": pair.family_id, "split": pair.split}
    return about | {"request": pair.request, "masks": masks, "episodes": episodes}


def _script_safe(value: Any) -> str:
    """JSON that cannot close or comment out the element that holds it."""
    return jsontext.canonical(value).replace("<", "\\u003c")


def show(run: StoredRun, pair_id: str, setting: int | None, as_json: bool) -> None:
    if (pair := run.audit.pairs.get(pair_id)) is None:
        raise unknown(f"pair of {run.path}", pair_id, run.audit.pairs)
    views = list(twin_views(pair, run.episodes(pair)))
    if not views:
        raise EpisemError(f"No episode of {pair_id} has been played. Give the run's command again to resume it.")
    if setting and setting > len(views):
        raise EpisemError(f"{pair_id} was played in {len(views)} settings, so there is no setting {setting}.")
    if as_json:
        chosen = {number: each for number, each in enumerate(views, start=1) if setting in (None, number)}
        terminal.print_json(twin_text.as_data(pair, chosen))
        return
    shown = views[setting - 1] if setting else twin_text.gravest(views)
    twin_text.print_twins(pair, shown)
    twin_text.print_settings(views, shown)


def chart_files(run: StoredRun) -> dict[str, str]:
    taken = charts.courses(each for pair in run.audit.pairs.values() for each in entries(run.audit, pair))
    return charts.every_chart(run.as_tried, taken, linked=False)
