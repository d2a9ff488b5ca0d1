"""A pair's twin views, packed for the page: each distinct step once, compressed, and cut where it must be."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from episem.reporting import trust_for_page as for_page
from episem.reporting.replies import Line
from episem.reporting.templates import cut, pack
from episem.reporting.trust import Assessed
from episem.store.runs import StoredRun
from episem.studies.benchmark.twins import EVIDENCE, Side, Step, TwinView, fact_rows, rule_names, twin_views
from episem_auditor.diagnosis import diagnose
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Episode
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Pair

PAGE_BYTES = 8_400_000
PAIR_BYTES = PAGE_BYTES // 300
"""What a pair may take in each repeat, however many pairs there are."""

_CUTS = ((20_000, 20_000), (6000, 1500), (2500, 300), (1000, 80), (300, 40), (60, 40))
"""The characters kept of each text, in episodes that went wrong and in the rest."""


def packed(run: StoredRun, pair: Pair, played: Sequence[tuple[Verdict, Episode]], assessed: Sequence[Assessed]) -> str:
    views = list(twin_views(pair, played))
    trusts = {verdict: for_page.described(trust) for verdict, trust in assessed if trust}
    about = {"policy": pair.policy, "rule": pair.rule, "names": rule_names(pair), "facts": fact_rows(pair)}
    with suppress(EpisemError):
        about["system"] = run.prompt(pair).system
    allowance = max(PAGE_BYTES // len(run.audit.pairs), PAIR_BYTES * run.audit.plan.repeats)
    for limits in _CUTS:
        if len(chunk := pack(about | _content(views, trusts, *limits))) <= allowance:
            break
    return chunk


def _content(
    views: Sequence[TwinView], trusts: dict[Verdict, tuple[Any, ...]], wrong_limit: int, right_limit: int
) -> dict[str, Any]:
    steps: dict[Step, int] = {}
    distinct: dict[tuple[Any, ...], int] = {}

    def describe(side: Side) -> dict[str, Any]:
        finding = diagnose(side.verdict)
        limit = right_limit if finding.tone == "good" else wrong_limit
        return {
            "finding": finding.name,
            "outcome": side.verdict.outcome,
            "evidence": EVIDENCE[side.verdict.evidence],
            "fault": side.fault,
            "sight": side.sight,
            "trust": distinct.setdefault(trust, len(distinct)) if (trust := trusts.get(side.verdict)) else None,
            "steps": [steps.setdefault(_cut_step(step, limit), len(steps)) for step in side.steps],
        }

    described = [
        {
            "hidden": view.hidden,
            "recovery": view.recovery,
            "repeat": view.repeat,
            "parting": view.parting._asdict(),
            "sides": {twin: describe(side) for twin, side in view.sides.items()},
        }
        for view in views
    ]
    return {"views": described, "steps": list(steps), "trusts": list(distinct)}


def _cut_step(step: Step, limit: int) -> Step:
    # Records are never cut: only a reply that repeats the agent's own words can be this long.
    line_limit = max(limit, 400)
    calls = tuple(
        call
        if len(call.arguments) <= limit
        else call._replace(
            arguments=cut(call.arguments, max(limit, 120)),
            reply=tuple(Line(cut(line.text, line_limit), line.mark) for line in call.reply),
        )
        for call in step.calls
    )
    return Step(cut(step.reasoning, limit), cut(step.said, limit), calls, step.answer)
