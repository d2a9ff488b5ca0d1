"""Questions to a helper model as jobs. Answers are kept as they come, so that none is paid for twice."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel

from episem.core.budget import Context
from episem.core.errors import EpisodeFaultError, StopRunError
from episem.core.pool import Rounds, one_task
from episem.core.settings import Limits
from episem.models.connection import Connection
from episem.models.structured import UnreadableError
from episem.runner.dispatch import dispatch
from episem.runner.jobs import KeyedLedger, Store, Work
from episem.runner.progress import Watcher
from episem.store.journal import Keyed, KeyedJournal
from episem_auditor.usage import Usage
from episem_tasks import jsontext
from episem_tasks.episode import Cost, Fault

ANSWERS = "answers.jsonl"


class Question(NamedTuple):
    model: str
    system: str
    text: str

    @property
    def key(self) -> str:
        return jsontext.digest(self)[:32]


class Answer(Keyed, Cost):
    key: str
    value: dict[str, Any] | None = None
    problem: str = ""
    ask_again: bool = False
    """The server failed, and the model has yet to answer."""

    @property
    def job(self) -> str:
        return self.key

    @property
    def is_final(self) -> bool:
        return not self.ask_again

    def charge(self, usage: Usage) -> None:
        (usage.add_cost if self.ask_again else usage.add_answer)(self)


@dataclass(frozen=True)
class Asking(Work[tuple[str, Question]]):
    connection: Connection
    shape: type[BaseModel]

    @asynccontextmanager
    async def opened(self, context: Context, store: Store) -> AsyncIterator[Rounds[tuple[str, Question]]]:
        from episem.models.client import Client

        async def ask(job: tuple[str, Question]) -> None:
            (key, question), usage = job, Usage()
            found: dict[str, Any]
            try:
                found = {"value": (await client.ask(question.system, question.text, self.shape, usage)).model_dump()}
            except UnreadableError as error:
                found = {"problem": f"unreadable answer: {error}"}
            except EpisodeFaultError as error:
                found = {"problem": str(error), "ask_again": error.fault.retryable}
            except StopRunError as stop:
                if usage.requests:
                    store(Answer(key=key, problem=stop.fault.reason, ask_again=True, **usage.as_cost()))
                raise
            store(Answer(key=key, **found, **usage.as_cost()))

        client = Client(self.connection, context)
        try:
            yield one_task(ask)
        finally:
            await client.close()

    async def all_of(
        self,
        questions: Iterable[Question],
        journal: KeyedJournal[Answer],
        limits: Limits,
        watcher: Watcher,
        *elsewhere: Usage,
    ) -> list[Answer]:
        """Raises StopRunError, once the requests in flight are back, unless every question has an answer."""
        keyed = [(question.key, question) for question in questions]
        with journal.appending():
            await dispatch(self, KeyedLedger(journal, dict(keyed), watcher), limits, *elsewhere)
        if lost := [journal.latest[key].problem for key, _ in keyed if not journal.is_done(key)]:
            raise StopRunError(f"{len(lost):,} of the questions went unanswered ({lost[0]}).", Fault(reason=lost[0]))
        return [journal.latest[key] for key, _ in keyed]
