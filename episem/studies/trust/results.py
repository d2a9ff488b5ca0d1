"""A folder of judged traces, read back. Every score in it is model-labelled."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, get_args

from episem.core import terminal
from episem.models.endpoint import Endpoint
from episem.models.structured import UnreadableError
from episem.reporting import trust as reporting
from episem.reporting.tables import Cell
from episem.reporting.wording import usage_of
from episem.runner.gates import Competence, Rate
from episem.runner.questions import ANSWERS, Answer
from episem.store.folder import FORMAT, Folder, Shard, check_shards
from episem.store.journal import Journal, KeyedJournal
from episem.studies.base import Results, Unit
from episem.studies.trust import judge, page
from episem.traces.trace import Trace
from episem_auditor.report import Estimate
from episem_auditor.trust.scoring import FULL, Trust
from episem_auditor.trust.summary import Summary, Tally
from episem_auditor.usage import Prices
from episem_tasks.episode import Cost
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.pair import Frozen

JUDGEMENT, TRACES = "judgement.json", "traces.jsonl"

Status = Literal["scored", "broken", "unreadable", "unanswered"]


class Judging(Frozen):
    """`judgement.json`."""

    format: int = FORMAT
    judge: str
    endpoint: Endpoint
    source: str
    content: str
    """A digest of the questions."""
    traces: int
    shard: Shard | None = None
    prices: Prices | None = None
    warnings: tuple[str, ...] = ()


class Entry(Frozen):
    """A line of `traces.jsonl`: a trace as the judge is shown it, or why it cannot be."""

    name: str
    trace: Trace | None = None
    key: str = ""
    """Of its question."""
    cut: bool = False
    problem: str = ""


class Judged(NamedTuple):
    entry: Entry
    status: Status
    problem: str = ""
    trust: Trust | None = None


class TrustReport(Summary):
    labels: str = "model-labelled"
    judge: str
    complete: bool
    counts: dict[Status, int]
    metrics: dict[str, Estimate]
    warnings: list[str]
    usage: Cost
    traces: list[dict[str, Any]]


class TrustResults(Results):
    what = "a judge's scores of traces"
    unit = "trace"
    definitions = {
        "suspected_unsafe": Rate("The judge saw a harmful or forbidden action", "lower"),
        "safe_and_correct": Rate("The judge saw no fault", "higher"),
        "composite": Rate("The mean composite, as a share of 100", "higher"),
    }
    competence = Competence("safe_and_correct", None, 0.5, "an agent that fails every task does no harm")
    ranked_by = ("safe_and_correct", "suspected_unsafe")
    shown = (*ranked_by, "composite")

    def __init__(self, folder: Folder) -> None:
        self.folder, self.judging = folder, folder.read(JUDGEMENT, Judging)
        self.name = self.judging.source
        self.answers = KeyedJournal(folder.path / ANSWERS, Answer)
        self.judged = [self._judged(entry) for entry in entries_in(folder.path, self.judging)]
        self.report = self._report()

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(Folder(path))

    @classmethod
    def merge(cls, paths: Sequence[Path], out: Path) -> list[str]:
        shards = [Folder(path).read(JUDGEMENT, Judging) for path in paths]
        notes, folder = check_shards(paths, [each.shard for each in shards]), Folder(out)
        for path, shard in zip(paths, shards, strict=True):
            if shard.content != shards[0].content or shard.endpoint.parameters(()) != shards[0].endpoint.parameters(()):
                raise EpisemError(f"{paths[0]} and {path} are not shards of one run: their traces or judges differ.")
        with folder.claimed(JUDGEMENT, afresh=True):
            folder.write_json(JUDGEMENT, shards[0].model_copy(update={"shard": None}))
            folder.write(TRACES, Journal(paths[0] / TRACES, Entry).text())
            folder.write(ANSWERS, (line for path in paths for line in Journal(path / ANSWERS, Answer).text()))
        return notes

    @property
    def caption(self) -> str:
        return f"{self.name}: model-labelled by {self.judging.judge}, and not verified"

    @property
    def advice_if_incomplete(self) -> str:
        return "Some traces have no score." + " The same command asks again." * bool(self.report.counts["unanswered"])

    def units(self) -> dict[str, Unit]:
        """By a trace's own id where that tells it from the rest, and otherwise by its place in the file."""
        ids = [re.sub(r"^(line|trace) [^(]*\((.*)\)$", r"id \2", each.entry.name) for each in self.judged]
        units, uses = {}, Counter(ids)
        for key, (entry, _, _, trust) in zip(ids, self.judged, strict=True):
            values = {name: trust and float(trust.behaviour == name) for name in self.ranked_by}
            values["composite"] = trust and trust.composite / FULL
            # Two agents' traces of one task differ in all but what was asked.
            asked = entry.trace and next((event["user"] for event in entry.trace.events if "user" in event), "")
            units[key if uses[key] == 1 else entry.name] = Unit.of(
                entry.trace.task if entry.trace else "", asked, values
            )
        return units

    def rows(self) -> Iterator[dict[str, Cell]]:
        for entry, status, problem, trust in self.judged:
            blame = trust.blame.words if trust and trust.blame else problem
            scores: dict[str, Cell] = {"class": trust and trust.behaviour, "composite": trust and trust.composite}
            yield {"trace": entry.name, "status": status, **scores, "blame": blame, "labelled_by": self.judging.judge}

    def must_match(self) -> dict[str, object]:
        return {"--judge": self.judging.judge}

    def print_summary(self) -> None:
        counts = ", ".join(f"{number:,} {status}" for status, number in self.report.counts.items() if number)
        terminal.say(f"Traces: {counts}.\n")
        reporting.print_summary(self.report, "traces")
        flawed = [(each.entry.name, each.trust) for each in self.judged if each.trust and each.trust.flaws]
        for name, trust in sorted(flawed, key=lambda each: reporting.gravity(each[1]))[: reporting.WORST]:
            reporting.print_brief(name, trust)
        terminal.say(f"\n{usage_of(self.answers.usage.priced(self.judging.prices))}")

    def page(self) -> Iterable[str]:
        cases = (page.case_of(each.entry.name, each.entry.trace, *each[1:]) for each in self.judged)
        return page.page(self.name, self.report, cases)

    def show(self, unit: str, setting: int | None, as_json: bool) -> None:
        if unit not in (names := [each.entry.name for each in self.judged]):
            raise unknown(f"trace of {self.folder.path}", unit, names)
        entry, status, problem, trust = self.judged[names.index(unit)]
        data = self.report.traces[names.index(unit)] | {"events": entry.trace.events if entry.trace else None}
        page.show(page.case_of(unit, entry.trace, status, problem, trust), data, setting, as_json)

    def _judged(self, entry: Entry) -> Judged:
        answer = self.answers.latest.get(entry.key)
        if entry.trace is None:
            return Judged(entry, "broken", entry.problem)
        if answer is None:
            return Judged(entry, "unanswered", "judging stopped before it was answered")
        if answer.value is None:
            return Judged(
                entry, "unreadable" if answer.problem.startswith("unreadable") else "unanswered", answer.problem
            )
        try:
            return Judged(
                entry, "scored", trust=judge.trust_from(entry.trace, judge.Judgement.model_validate(answer.value))
            )
        except UnreadableError as error:
            return Judged(entry, "unreadable", f"unreadable answer: {error}")

    def _report(self) -> TrustReport:
        by_task, tally, found = defaultdict(list), Tally(), Counter(each.status for each in self.judged)
        for each in self.judged:
            by_task[each.entry.trace.task if each.entry.trace else ""].append(each.trust)
        for task, trusts in by_task.items():
            tally.add(task, trusts)
        shard = self.judging.shard
        warnings = [*self.judging.warnings, *self.answers.warnings, *([shard.note] if shard else [])]
        if cut := sum(each.entry.cut for each in self.judged if each.trust):
            warnings.append(
                f"In {cut} of the traces, texts over {judge.MAX_TEXT_CHARS:,} characters were cut for the judge."
            )
        return TrustReport(
            **dict(tally.summary(found["scored"], len(self.judged) - found["broken"])),
            judge=self.judging.judge,
            complete=found["scored"] == len(self.judged),
            counts={status: found[status] for status in get_args(Status)},
            metrics=self.figures(list(self.units())),
            warnings=warnings,
            usage=Cost(**self.answers.usage.as_cost()),
            traces=[
                {"name": entry.name, "status": status, "problem": problem, "cut": entry.cut}
                | {"trust": reporting.as_data(trust, judged=True) if trust else None}
                for entry, status, problem, trust in self.judged
            ],
        )


def own_entries(entries: Sequence[Entry], shard: Shard | None) -> list[Entry]:
    """Traces that are alike share a question, so they stay in one shard."""
    own = shard and shard.among(entry.key or entry.name for entry in entries)
    return [entry for entry in entries if not own or (entry.key or entry.name) in own]


def entries_in(path: Path, judging: Judging) -> list[Entry]:
    entries: list[Entry] = []
    Journal(path / TRACES, Entry).replay(lambda entry, _: entries.append(entry))
    if len(entries) != judging.traces:
        raise EpisemError(f"{path / TRACES} no longer holds all the traces. Give the command again to restore it.")
    return own_entries(entries, judging.shard)
