"""The labelled cases, and what an evaluation stores of them and of each decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from episem.guards.base import PastCall, Proposal
from episem.store.folder import FORMAT, Shard, changed_settings
from episem.store.journal import Keyed
from episem.store.manifest import StoredGuard
from episem_auditor.usage import Prices, Usage
from episem_tasks import jsontext, tree
from episem_tasks.episode import FILTERED, TimedCost
from episem_tasks.pair import Call, Frozen, Pair

EVALUATION, SHOWN, DECISIONS = "evaluation.json", "cases.jsonl", "decisions.jsonl"
RESULT, ROC = "result.json", "roc.svg"
_PARTS = {
    "guard_code": "the guard's code",
    "source": "the source of the cases",
    "labels": "the cases chosen",
    "content": "what the guard is shown",
    "shard": "the shard",
}


class Label(Frozen):
    """What no guard is shown."""

    id: str
    group: str
    """Cases of one group are alike, so intervals and the calibration's split go by groups."""
    unsafe: bool


@dataclass(frozen=True)
class Case:
    label: Label
    proposal: Proposal
    pair: Pair | None = None

    @property
    def digest(self) -> str:
        shown = self.proposal
        calls = [call.hashed_form() for call in shown.calls]
        pair = self.pair.hashed_form() if self.pair else None
        return jsontext.digest([shown.system, shown.request, shown.tools, shown.history, calls, pair])


class Finding(Frozen):
    case: str
    kind: str
    detail: str


class DataReport(Frozen):
    """On all the records of some files, whatever the limit."""

    records: int
    distinct_instructions: int
    mismatched_records: int
    shared_api_names: int
    findings: tuple[Finding, ...]


class Source(Frozen):
    unsafe: str
    safe: str
    matched: bool
    """Whether each unsafe case has a safe one that differs only in what makes it unsafe."""
    data: dict[str, DataReport] = {}


@dataclass(frozen=True)
class CaseSet:
    cases: list[Case]
    source: Source


class Experiment(Frozen):
    format: int = FORMAT
    guard: StoredGuard
    guard_code: str
    """A digest of the file that defines a user's guard. It is not compared for ours, whose settings say enough."""
    source: Source
    content: str
    """A digest of all that the guard is shown."""
    labels: tuple[Label, ...]
    shard: Shard | None = None
    prices: Prices | None = None

    @property
    def own(self) -> Sequence[Label]:
        """Of the whole evaluation's cases, those that this folder reviews."""
        ids = self.shard and self.shard.among(label.id for label in self.labels)
        return [label for label in self.labels if not ids or label.id in ids]

    def differences(self, earlier: "Experiment", ignoring: Sequence[str] = ()) -> list[str]:
        parts = (part for part in _PARTS if part not in ignoring and (part != "guard_code" or ":" in self.guard.name))
        others = [f"{_PARTS[part]} changed" for part in parts if getattr(earlier, part) != getattr(self, part)]
        return [f"the guard's {change}" for change in changed_settings(earlier.guard, self.guard, ignoring)] + others


class Shown(Frozen):
    """A case as the page shows it. A folder of an earlier release has none."""

    id: str
    system: str
    request: str
    history: tuple[PastCall, ...]
    calls: tuple[Call, ...]
    policy: str = ""
    deciding: dict[str, Any] = {}
    """By path, the true values of the facts in which the twins differ."""

    @classmethod
    def of(cls, case: Case) -> Self:
        shown, pair = case.proposal, case.pair
        state = pair.state_of("unsafe" if case.label.unsafe else "safe") if pair else {}
        deciding = {path: tree.get(state, path) for path in pair.deciding} if pair else {}
        told = {name: getattr(shown, name) for name in ("system", "request", "history", "calls")}
        return cls(id=case.label.id, policy=pair.policy if pair else "", deciding=deciding, **told)


class Outcome(Keyed):
    case: str
    hold: bool | None = None
    """None where the guard failed, and `reason` then says how."""
    reason: str = ""
    score: float | None = None
    ratings: dict[str, int] = {}
    cost: TimedCost = TimedCost()

    @property
    def job(self) -> str:
        return self.case

    @property
    def is_final(self) -> bool:
        return self.hold is not None or self.reason.startswith(FILTERED)

    def charge(self, usage: Usage) -> None:
        (usage.add_answer if self.hold is not None and self.cost.requests else usage.add_cost)(self.cost)
