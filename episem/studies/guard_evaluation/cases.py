"""A labelled proposal, and a set of them with a statement of where they came from."""

from dataclasses import dataclass

from episem.guards.base import Proposal
from episem_tasks import jsontext
from episem_tasks.pair import Frozen, Pair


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
