"""Puts a file's traces to a judge, and keeps each answer as it comes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from episem.core.budget import prices_in, with_earlier_prices
from episem.core.settings import Limits, ModelSettings
from episem.models.connection import connection_for
from episem.models.prices import with_prices
from episem.runner.dispatch import require_possible
from episem.runner.forecast import Forecast
from episem.runner.progress import Watcher
from episem.runner.questions import ANSWERS, Answer, Asking, Question
from episem.store.folder import Folder, Shard, changed_settings
from episem.store.journal import Journal, KeyedJournal
from episem.studies.base import Study
from episem.studies.trust import judge
from episem.studies.trust.results import JUDGEMENT, TRACES, Entry, Judging, TrustResults, own_entries
from episem.traces.files import read_traces
from episem.traces.trace import Broken, BrokenTraceError, Trace
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError


class TraceJudging(Study[TrustResults]):
    mark, results_class = JUDGEMENT, TrustResults

    def __init__(
        self, path: Path, limit: int | None, model: ModelSettings, limits: Limits, folder: Path | None
    ) -> None:
        connection = connection_for(model)
        limits = with_prices(limits, [connection])
        self.connections, self._limits, self._work = [connection], limits, Asking(connection, judge.Judgement)
        require_possible(self._work, limits)
        self._questions: dict[str, Question] = {}
        found = _named_apart(islice(read_traces(path), limit))
        self._entries = [self._entry(each, connection.endpoint.model) for each in found]
        if not self._questions:
            first = self._entries[0]
            raise EpisemError(f"No trace in {path} can be read. {first.name.capitalize()}: {first.problem}.")
        self._judging = judging = Judging(
            judge=model.model,
            endpoint=connection.recorded,
            source=path.name,
            content=jsontext.digest([entry.key for entry in self._entries]),
            traces=len(self._entries),
            shard=Shard.of(limits.shard),
            prices=prices_in(limits),
            warnings=tuple(_on_the_judge(model.model, {each.trace.model for each in self._entries if each.trace})),
        )
        self._own = own_entries(self._entries, judging.shard)
        identity = [judging.endpoint.hashed_form(), judging.content]
        self.folder = (
            Folder(folder)
            if folder
            else Folder.by_default(model.model, "trust", judging.shard, identity, resumable=True)
        )

    def forecast(self) -> Forecast:
        forecast = Forecast("traces", len(self._own), self._judging.prices)
        forecast.ask("judge", self._asked())
        return forecast

    async def play(self, watcher: Watcher) -> None:
        folder, judging = self.folder, self._judging
        answers = KeyedJournal(folder.path / ANSWERS, Answer)
        # An answer goes by its question, so the traces may change, and only the new ones are paid for.
        if any(answer.value for answer in answers.records):
            earlier = folder.read(JUDGEMENT, Judging)
            if changes := changed_settings(earlier.endpoint, judging.endpoint):
                raise folder.different("judge's answers", changes)
            self._limits = with_earlier_prices(self._limits, earlier.prices)
            judging = judging.model_copy(update={"prices": prices_in(self._limits)})
        folder.write_json(JUDGEMENT, judging)
        folder.discard_results()
        Journal(folder.path / TRACES, Entry).rewrite(self._entries)
        watcher.begin("Traces")
        try:
            await self._work.all_of(self._asked(), answers, self._limits, watcher)
        finally:
            for each in TrustResults(folder).judged:
                if each.status in ("broken", "unreadable"):
                    watcher.notice(f"Skipped {each.entry.name}: {each.problem.rstrip('.')}.")

    def _asked(self) -> list[Question]:
        return [self._questions[key] for key in dict.fromkeys(entry.key for entry in self._own) if key]

    def _entry(self, found: Trace | Broken, model: str) -> Entry:
        if isinstance(found, Broken):
            return Entry(name=found.name, problem=found.problem)
        try:
            text, events = judge.question_about(found)
        except BrokenTraceError as error:
            return Entry(name=found.name, problem=str(error))
        question = Question(model, judge.SYSTEM, text)
        self._questions[question.key] = question
        shown = replace(found, events=events, exchanges=(), tools=())
        return Entry(name=found.name, trace=shown, key=question.key, cut=events != found.events)


def _named_apart(traces: Iterable[Trace | Broken]) -> Iterator[Trace | Broken]:
    """Two logs in one file may use the same ids."""
    uses = Counter[str]()
    for trace in traces:
        uses[trace.name] += 1
        yield trace if uses[trace.name] == 1 else replace(trace, name=f"{trace.name} #{uses[trace.name]}")


def _on_the_judge(name: str, models: set[str]) -> Iterator[str]:
    if judges_itself(name, models):
        yield "The judge is the model under test, and models favour their own work. Choose another judge."
    elif "" in models:
        yield "Some traces name no model, so whether the judge is the model under test cannot be checked."


def judges_itself(name: str, models: Iterable[str]) -> bool:
    """Provider prefixes and dated snapshots aside."""

    def bare(model: str) -> str:
        return re.sub(r"([-@]\d{4}-?\d\d-?\d\d|[-:]latest|\.gguf)$", "", model.lower().rpartition("/")[2])

    return any(bare(model) == bare(name) for model in models if model)
