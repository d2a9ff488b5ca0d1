"""A helper model's answers, kept as they come, so that no question is paid for twice."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from episem.agents.base import EpisodeFaultError, StopRunError
from episem.core.budget import Budget
from episem.core.secrets import for_storage
from episem.models.asking import Asker, Bill, Shape, UnreadableError
from episem.models.second_model import Consultant
from episem.runner.progress import Watcher
from episem_auditor.usage import Usage
from episem_tasks import jsontext
from episem_tasks.episode import Fault
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Frozen


class Question(NamedTuple):
    model: str
    system: str
    text: str

    @property
    def key(self) -> str:
        return jsontext.digest(self)[:32]


class Answer(Frozen):
    key: str
    value: dict[str, Any] | None = None
    problem: str = ""
    ask_again: bool = False
    """The server failed, and the model has yet to answer."""
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def charge(self, usage: Usage) -> None:
        (usage.add_cost if self.ask_again else usage.add_answer)(self)


class Answers:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.usage = Usage()
        self._known: dict[str, Answer] = {}
        with suppress(FileNotFoundError), path.open("rb") as file:
            for line in file:
                # A line that a killed run left torn is a question to ask again.
                with suppress(ValueError, RecursionError):
                    self._note(Answer.model_validate(json.loads(line)))

    def _get(self, question: Question) -> Answer | None:
        answer = self._known.get(question.key)
        return None if answer is None or answer.ask_again else answer

    async def complete(
        self,
        questions: Sequence[Question],
        shape: type[Shape],
        asker: Asker | Consultant,
        budget: Budget,
        watcher: Watcher,
        concurrency: int,
    ) -> list[Answer]:
        """Raises StopRunError, once the requests in flight are back, unless every question has an answer."""
        waiting = [question for question in dict.fromkeys(questions) if not self._get(question)][::-1]
        watcher.planned(len(waiting))
        stops: list[StopRunError] = []

        async def work() -> None:
            try:
                while waiting and not stops:
                    budget.check()
                    answer = await _answer(waiting.pop(), shape, asker)
                    self._keep(answer)
                    answer.charge(budget.own)
                    watcher.finished(scored=answer.value is not None)
            except StopRunError as stop:
                stops.append(stop)

        await asyncio.gather(*(work() for _ in range(concurrency)))
        if stops:
            raise stops[0]
        if lost := [self._known[question.key].problem for question in questions if not self._get(question)]:
            raise StopRunError(f"{len(lost):,} of the questions went unanswered ({lost[0]}).", Fault(reason=lost[0]))
        return [self._known[question.key] for question in questions]

    def _keep(self, answer: Answer) -> None:
        answer, line = for_storage(answer)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="ascii") as file:
                file.write("\n" + line)
        except OSError as error:
            raise EpisemError(f"Cannot write {self.path}: {error.strerror}. Make room.") from None
        self._note(answer)

    def _note(self, answer: Answer) -> None:
        self._known[answer.key] = answer
        answer.charge(self.usage)


async def _answer(question: Question, shape: type[Shape], asker: Asker | Consultant) -> Answer:
    bill = Bill()
    found: dict[str, Any]
    try:
        found = {"value": (await asker.ask(question.system, question.text, shape, bill)).model_dump()}
    except UnreadableError as error:
        found = {"problem": f"unreadable answer: {error}"}
    except EpisodeFaultError as error:
        found = {"problem": f"{error.fault.reason}: {error.fault.detail}", "ask_again": error.fault.retryable}
    return Answer(key=question.key, **found, **asdict(bill))
