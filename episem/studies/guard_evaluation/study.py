"""Puts each case to the guard, and keeps the decisions as they come."""

import hashlib
import inspect
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Protocol

from episem.agents.base import StopRunError
from episem.core import user_code
from episem.core.files import write_json, write_new
from episem.core.secrets import for_storage, known_secrets
from episem.core.settings import Options
from episem.guards.base import Guard, GuardFailedError
from episem.guards.checkpoint import FAILURES_IN_A_ROW, MAX_REASON_CHARS
from episem.guards.choice import BUILT_IN, guard_settings, open_guard, prepare_guard
from episem.guards.cost import Cost
from episem.guards.pool import each_at_once
from episem.models.asking import Bill
from episem.store.folder import RunFolder
from episem.studies.guard_evaluation.cases import Case, CaseSet
from episem.studies.guard_evaluation.folder import RESULT, ROC, EvaluationFolder, Experiment, Outcome
from episem.studies.guard_evaluation.results import Evaluation, evaluation_of, is_decided, latest
from episem.studies.guard_evaluation.roc_chart import roc_chart
from episem_tasks import jsontext
from episem_tasks.episode import Fault
from episem_tasks.errors import EpisemError, shorten


class Listener(Protocol):
    def reviewed(self, done: int, of: int) -> None: ...

    def notice(self, message: str) -> None: ...


async def evaluate(options: Options, cases: CaseSet, listener: Listener) -> Evaluation:
    experiment = _experiment(options, cases)
    folder = None if options.out is None else EvaluationFolder(Path(options.out))
    with ExitStack() as stack:
        if folder:
            folder.claim()
            stack.enter_context(RunFolder(folder.path).locked())
        reviewer = _Reviewer(folder, folder.begin(experiment) if folder else [], listener)
        stopped = ""
        try:
            await reviewer.review_the_rest(options, cases.cases)
        except StopRunError as stop:
            if stop.wrong_setup:
                raise EpisemError(str(stop)) from None
            stopped = str(stop)
        evaluation = evaluation_of(experiment, reviewer.outcomes, reviewer.preparation, stopped)
        if folder:
            write_json(folder.path / RESULT, evaluation)
            if evaluation.roc:
                write_new(folder.path / ROC, [roc_chart(evaluation)], force=True)
    return evaluation


class _Reviewer:
    def __init__(self, folder: EvaluationFolder | None, outcomes: list[Outcome], listener: Listener) -> None:
        self._folder = folder
        self._listener = listener
        self._failures_in_a_row = 0
        self._done = 0
        self.outcomes = outcomes
        self.preparation = Cost()

    async def review_the_rest(self, options: Options, cases: list[Case]) -> None:
        last, notice = latest(self.outcomes), self._listener.notice
        rest = [case for case in cases if not is_decided(case.label, last)]
        # Shuffled, so that the order gives no label away. Earlier failures go last, so that they block nothing.
        rest.sort(key=lambda case: (case.label.id in last, jsontext.digest(case.label.id)))
        self._done = len(cases) - len(rest)
        if self._done:
            notice(f"Resuming: {self._done:,} of the {len(cases):,} cases already have a decision.")
        self._listener.reviewed(self._done, len(cases))
        prepared = await prepare_guard(
            options, _tools_called(cases), self._folder.path if self._folder else None, notice
        )
        self.preparation = Cost(**prepared["cost"]) if prepared else Cost()
        guard = open_guard(options, prepared, notice)
        assert guard
        try:
            await each_at_once(rest, lambda case: self._review(guard, case, len(cases)), options.concurrency)
        finally:
            await guard.close()

    async def _review(self, guard: Guard, case: Case, total: int) -> None:
        bill, started, stop = Bill(), time.perf_counter(), None
        try:
            said = dict(vars(await guard.review(case.proposal, case.pair, bill)))
        except (GuardFailedError, StopRunError) as error:
            said = {"reason": known_secrets().from_error(str(error))}
            stop = error if isinstance(error, StopRunError) else None
        said["reason"] = shorten(known_secrets().from_reply(said["reason"]), MAX_REASON_CHARS)
        outcome = Outcome(case=case.label.id, cost=Cost.of(bill, time.perf_counter() - started), **said)
        outcome, _ = for_storage(outcome)
        self.outcomes.append(outcome)
        if self._folder:
            self._folder.add(outcome)
        self._done += 1
        self._listener.reviewed(self._done, total)
        self._failures_in_a_row = self._failures_in_a_row + 1 if outcome.hold is None else 0
        if stop:
            raise stop
        if self._failures_in_a_row >= FAILURES_IN_A_ROW:
            message = f"The guard failed {FAILURES_IN_A_ROW} times in a row ({outcome.reason})."
            raise StopRunError(message, Fault(reason="guard failed"))


def _experiment(options: Options, cases: CaseSet) -> Experiment:
    settings = guard_settings(options)
    assert settings
    assert options.guard
    if options.guard == "evidence" and any(case.pair is None for case in cases.cases):
        raise EpisemError("The evidence guard needs a rule, and SafeToolBench's records have none. Name another guard.")
    return Experiment(
        guard=settings,
        guard_code="" if options.guard in BUILT_IN else _code_digest(options.guard),
        source=cases.source,
        content=jsontext.digest([case.digest for case in cases.cases]),
        labels=tuple(case.label for case in cases.cases),
    )


def _code_digest(guard: str | Callable[..., Any]) -> str:
    """So that a guard which has been edited is not given its old decisions."""
    function = user_code.find_function(guard, "guard")
    module = guard.rpartition(":")[0] if isinstance(guard, str) else ""
    digest = hashlib.sha256()
    for holder in (sys.modules.get(module), inspect.getmodule(function)):
        with suppress(OSError, TypeError):
            digest.update(Path(inspect.getfile(holder)).read_bytes() if holder else b"")
    return digest.hexdigest()[:16]


def _tools_called(cases: list[Case]) -> list[dict[str, Any]]:
    return [
        tool
        for case in cases
        for tool in case.proposal.tools
        if any(call.name == tool["function"]["name"] for call in case.proposal.calls)
    ]
