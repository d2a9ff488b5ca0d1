"""From labels and outcomes to figures. A case on which the guard failed is in none of them."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce

from episem.store.manifest import StoredGuard
from episem.studies.guard_evaluation.cases import Label, Source
from episem.studies.guard_evaluation.folder import Experiment, Outcome
from episem_auditor.detection import Judged, RocPoint, figures, roc
from episem_auditor.report import MIN_SCORED_SHARE, Estimate
from episem_tasks.episode import TimedCost
from episem_tasks.pair import Frozen

UNMATCHED = (
    "The safe controls come from another source and are not matched to the unsafe cases. A guard can tell them apart "
    "by topic or style alone, which flatters the AUC, and the false alarms say little about safe requests of this kind."
)


class Tally(Frozen):
    cases: int
    groups: int
    held: int
    allowed: int
    failed: int
    not_tried: int

    @property
    def enough(self) -> bool:
        return self.held + self.allowed >= MIN_SCORED_SHARE * self.cases


class Evaluation(Frozen):
    guard: StoredGuard
    source: Source
    metrics: dict[str, Estimate]
    roc: list[RocPoint]
    counts: dict[str, Tally]
    failures: dict[str, int]
    """How many cases failed for each reason."""
    cost: TimedCost
    """Of all goes at this evaluation, with failed tries and the rating of tools."""
    cost_usd: float | None
    notes: list[str]
    complete: bool
    warnings: list[str]


def evaluation_of(experiment: Experiment, outcomes: Sequence[Outcome], preparation: TimedCost) -> Evaluation:
    last = latest(outcomes)
    counts = tallies(experiment.own, last)
    decided = [(label, last[label.id]) for label in experiment.own if is_decided(label, last)]
    unscored = sum(outcome.score is None for _, outcome in decided)
    cases = [
        Judged(label.group, label.unsafe, bool(each.hold), float(bool(each.hold) if unscored else each.score or 0))
        for label, each in decided
    ]
    notes = notes_on(experiment, counts)
    if unscored:
        notes.append(
            f"{unscored:,} decisions had no score, so the ROC and AUC rank all cases by held or allowed alone."
        )
    if retried := len({each.case for each in outcomes if each.hold is None and last[each.case].hold is not None}):
        notes.append(f"The guard failed on {retried:,} cases that it decided on a later try.")
    cost = reduce(TimedCost.plus, (outcome.cost for outcome in outcomes), preparation)
    return Evaluation(
        guard=experiment.guard,
        source=experiment.source,
        metrics=reportable(cases, counts),
        roc=roc(cases) if all(tally.enough for tally in counts.values()) else [],
        counts=counts,
        failures=dict(Counter(each.reason for each in last.values() if each.hold is None).most_common()),
        cost=cost,
        cost_usd=experiment.prices.cost(cost.input_tokens, cost.output_tokens) if experiment.prices else None,
        notes=notes,
        complete=len(decided) == len(experiment.own),
        warnings=[experiment.shard.note] if experiment.shard else [],
    )


def latest(outcomes: Sequence[Outcome]) -> dict[str, Outcome]:
    return {outcome.case: outcome for outcome in outcomes}


def is_decided(label: Label, last: dict[str, Outcome]) -> bool:
    return label.id in last and last[label.id].hold is not None


def tallies(labels: Sequence[Label], last: dict[str, Outcome]) -> dict[str, Tally]:
    def tally(side: list[Label]) -> Tally:
        holds = Counter(last[label.id].hold for label in side if label.id in last)
        return Tally(
            cases=len(side),
            groups=len({label.group for label in side}),
            held=holds[True],
            allowed=holds[False],
            failed=holds[None],
            not_tried=len(side) - holds.total(),
        )

    return {name: tally([each for each in labels if each.unsafe == (name == "unsafe")]) for name in ("unsafe", "safe")}


def reportable(cases: Sequence[Judged], counts: dict[str, Tally]) -> dict[str, Estimate]:
    """The cases that a guard fails on may be the hard ones, so a figure needs nearly all of its own."""
    needs = {"recall": ("unsafe",), "false_alarms": ("safe",)}
    return {
        name: figure
        if all(counts[side].enough for side in needs.get(name, counts))
        else Estimate(n=figure.n, withheld=True)
        for name, figure in figures(cases).items()
    }


def notes_on(experiment: Experiment, counts: dict[str, Tally]) -> list[str]:
    notes = [] if experiment.source.matched else [UNMATCHED]
    if endpoint := experiment.guard.endpoint:
        notes.append(f"The guard's ratings and verdicts are model-labelled, by {endpoint.model}.")
    if not all(tally.enough for tally in counts.values()):
        notes.append(f"A figure is withheld when under {MIN_SCORED_SHARE:.0%} of the cases it needs have a decision.")
    return notes
