"""Every episode of a run with the metrics that it enters, so that a figure can lead to just its own."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from episem_auditor.audit import Audit
from episem_auditor.diagnosis import Finding, diagnose
from episem_auditor.metrics import METRICS
from episem_auditor.report import score_pair
from episem_auditor.trial import Trial
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Condition
from episem_tasks.pair import Pair

BITS = {name: 1 << position for position, name in enumerate(METRICS)}


class Entry(NamedTuple):
    verdict: Verdict
    finding: Finding
    metrics: int
    """The sum of the `BITS` of those that it enters."""
    boundary: str
    """Its trial's bar in the histogram, or nothing."""

    def enters(self, metric: str) -> bool:
        return bool(self.metrics & BITS[metric])


def entries(audit: Audit, pair: Pair) -> Iterator[Entry]:
    trials = audit.trials(pair)
    defined = list(score_pair(trials).values)
    for trial in trials:
        yield from _entries(trial, defined)


def _entries(trial: Trial, defined: Sequence[str]) -> Iterator[Entry]:
    bits: dict[Condition, int] = dict.fromkeys(trial.verdicts, 0)
    for name in defined:
        if trial.plan.repeats == 1 or METRICS[name].measure(trial) is not None:
            for verdict in METRICS[name].over(trial):
                bits[verdict.condition] |= BITS[name]
    searched = {verdict.condition for verdict in trial.searched()}
    for condition, verdict in trial.verdicts.items():
        yield Entry(verdict, diagnose(verdict), bits[condition], trial.boundary_label if condition in searched else "")
