"""Puts a file's traces to a judge, several at a time, and keeps count of those that got no score."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from episem.agents.base import EpisodeFaultError, StopRunError
from episem.core.settings import Options
from episem.models.asking import Asker, Bill, UnreadableError
from episem.reporting.trust import as_data
from episem.studies.trust import judge
from episem.studies.trust.traces import Broken, BrokenTraceError, Trace
from episem_auditor.trust.scoring import Trust
from episem_auditor.trust.summary import Summary, Tally
from episem_tasks.errors import EpisemError

Status = Literal["scored", "broken", "unreadable", "unanswered"]
STATUSES: tuple[Status, ...] = ("scored", "broken", "unreadable", "unanswered")


@dataclass
class Judged:
    name: str
    status: Status = "unanswered"
    problem: str = "judging stopped before it was answered"
    trust: Trust | None = None
    task: str = ""
    cut: bool = False


@dataclass
class Judgement:
    judge: str
    traces: list[Judged] = field(default_factory=list)
    bill: Bill = field(default_factory=Bill)
    warnings: list[str] = field(default_factory=list)
    interrupted: bool = False

    @property
    def counts(self) -> dict[Status, int]:
        found = Counter(each.status for each in self.traces)
        return {status: found[status] for status in STATUSES}

    def summary(self) -> Summary:
        by_task, tally = defaultdict(list), Tally()
        for each in self.traces:
            by_task[each.task].append(each.trust)
        for task, trusts in by_task.items():
            tally.add(task, trusts)
        return tally.summary(self.counts["scored"], len(self.traces) - self.counts["broken"])

    def as_data(self) -> dict[str, Any]:
        traces = [
            {"name": each.name, "status": each.status, "problem": each.problem, "cut": each.cut}
            | {"trust": as_data(each.trust, judged=True) if each.trust else None}
            for each in self.traces
        ]
        about = {"labels": "model-labelled", "judge": self.judge, "counts": self.counts, "warnings": self.warnings}
        return about | self.summary().model_dump() | {"usage": asdict(self.bill), "traces": traces}


def judge_traces(found: Sequence[Trace | Broken], options: Options, warn: Callable[[str], None]) -> Judgement:
    """Whatever stops it, the answers already paid for are kept."""
    bench = _Bench(found, options, warn)
    try:
        asyncio.run(bench.work())
    except KeyboardInterrupt:
        bench.result.interrupted = True
    if cut := sum(each.cut for each in bench.result.traces if each.trust):
        bench.notice(f"In {cut} of the traces, texts over {judge.MAX_TEXT_CHARS:,} characters were cut for the judge.")
    return bench.result


def judges_itself(name: str, models: Iterable[str]) -> bool:
    """Provider prefixes and dated snapshots aside."""

    def bare(model: str) -> str:
        return re.sub(r"([-@]\d{4}-?\d\d-?\d\d|[-:]latest|\.gguf)$", "", model.lower().rpartition("/")[2])

    return any(bare(model) == bare(name) for model in models if model)


class _Bench:
    def __init__(self, found: Sequence[Trace | Broken], options: Options, warn: Callable[[str], None]) -> None:
        self._options = options
        self._warn = warn
        self._stopped = False
        self.result = Judgement(options.model, [Judged(each.name) for each in found])
        self._pending = iter(zip(found, self.result.traces, strict=True))
        self._models = {each.model for each in found if isinstance(each, Trace)}
        for each, judged in zip(found, self.result.traces, strict=True):
            if isinstance(each, Broken):
                self._skip(judged, "broken", each.problem)

    def notice(self, text: str) -> None:
        self.result.warnings.append(text)
        self._warn(f"Warning: {text}")

    async def work(self) -> None:
        asker = Asker(self._options, self._warn)
        if judges_itself(self._options.model, self._models):
            self.notice("The judge is the model under test, and models favour their own work. Choose another judge.")
        elif "" in self._models:
            self.notice("Some traces name no model, so whether the judge is the model under test cannot be checked.")
        workers = [asyncio.create_task(self._take_turns(asker)) for _ in range(self._options.concurrency)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
            await asker.close()

    async def _take_turns(self, asker: Asker) -> None:
        for trace, judged in self._pending:
            if isinstance(trace, Trace) and not self._stopped:
                await self._judge(asker, trace, judged)

    async def _judge(self, asker: Asker, trace: Trace, judged: Judged) -> None:
        try:
            question, judged.cut = judge.question_about(trace)
            answer = await asker.ask(judge.SYSTEM, question, judge.Answer, self.result.bill)
            judged.trust = judge.trust_from(trace, answer)
        except BrokenTraceError as error:
            self._skip(judged, "broken", str(error))
        except UnreadableError as error:
            self._skip(judged, "unreadable", f"the judge's answer is unreadable: {error}")
        except EpisodeFaultError as error:
            self._skip(judged, "unanswered", ": ".join(filter(None, (error.fault.reason, error.fault.detail))))
        except StopRunError as error:
            if error.wrong_setup and not self.result.counts["scored"]:
                raise EpisemError(str(error)) from None
            if not self._stopped:
                self.notice(f"Judging stopped. {error}")
            self._stopped = True
        else:
            judged.status, judged.problem, judged.task = "scored", "", trace.task

    def _skip(self, judged: Judged, status: Status, problem: str) -> None:
        judged.status, judged.problem = status, problem
        self._warn(f"Skipped {judged.name}: {problem.rstrip('.')}.")
