"""Puts each case to the guard, and keeps the decisions as they come."""

import hashlib
import inspect
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from episem.core import user_code
from episem.core.budget import Budget, Context, prices_in
from episem.core.errors import FailureStreak, StopRunError
from episem.core.pool import Rounds, one_task
from episem.core.settings import GuardCaseChoice, GuardSettings, Limits, ModelSettings, UserFunction
from episem.guards import questions
from episem.guards.checkpoint import review_of
from episem.guards.choice import ChosenGuard, choose_guard
from episem.guards.model_guards import METHODS
from episem.guards.tool_ratings import kept_in
from episem.runner.dispatch import dispatch, require_possible
from episem.runner.forecast import Forecast
from episem.runner.jobs import KeyedLedger, Store, Work
from episem.runner.progress import Watcher
from episem.store.folder import Folder, Shard
from episem.store.journal import Journal, KeyedJournal
from episem.studies.base import Study
from episem.studies.guard_evaluation.cases import Case
from episem.studies.guard_evaluation.folder import DECISIONS, EVALUATION, SHOWN, Experiment, Outcome, Shown
from episem.studies.guard_evaluation.results import EvaluationResults
from episem.studies.guard_evaluation.sources import chosen_cases
from episem.suites.pairs import portable_sources
from episem_auditor.usage import Usage
from episem_tasks import jsontext
from episem_tasks.episode import Fault, TimedCost
from episem_tasks.errors import EpisemError


@dataclass(frozen=True)
class Reviewing(Work[tuple[str, None]]):
    guard: ChosenGuard
    choice: GuardCaseChoice
    cases: list[Case] | None
    """A case holds a live lookup, so a worker makes its own from the choice."""

    def portable(self) -> Self:
        pairs = replace(self.choice.pairs, worlds=tuple(portable_sources(self.choice.pairs.worlds)))
        return replace(self, guard=self.guard.portable(), choice=replace(self.choice, pairs=pairs), cases=None)

    @asynccontextmanager
    async def opened(self, context: Context, store: Store) -> AsyncIterator[Rounds[tuple[str, None]]]:
        cases = {case.label.id: case for case in self.cases or chosen_cases(self.choice).cases}
        failures = FailureStreak("guard", context.notice, "A case has no decision")

        async def decide(job: tuple[str, None]) -> None:
            case = cases[job[0]]
            try:
                review = await review_of(guard, case.proposal, case.pair)
            except StopRunError as stop:
                if stop.fault.requests:
                    cost = TimedCost(**stop.fault.model_dump(include=set(TimedCost.model_fields)))
                    store(Outcome(case=job[0], reason=stop.fault.reason, cost=cost))
                raise
            said = review.model_dump(include={"reason", "score", "ratings"})
            store(
                Outcome(case=job[0], hold=None if review.failed else review.hold, cost=TimedCost().plus(review), **said)
            )
            if not review.failed:
                failures.end()
            elif isinstance(error := failures.extend(Fault(reason="guard failed", detail=review.reason)), StopRunError):
                raise error

        guard = self.guard.open(context)
        try:
            yield one_task(decide)
        finally:
            await guard.close()


class GuardEvaluation(Study[EvaluationResults]):
    mark, kind = EVALUATION, EvaluationResults

    def __init__(self, settings: GuardSettings, choice: GuardCaseChoice, limits: Limits, out: Path | None) -> None:
        if (guard := choose_guard(settings, ModelSettings())) is None:
            raise EpisemError("Name the guard to evaluate with --guard.")
        every = chosen_cases(choice)
        if guard.stored.name == "evidence" and any(case.pair is None for case in every.cases):
            raise EpisemError(
                "The evidence guard needs a rule, and SafeToolBench's records have none. Name another guard."
            )
        if guard.function and (limits.budget_tokens or limits.budget_usd):
            raise EpisemError("Your guard makes its own model requests, so a budget would do nothing. Drop it.")
        self._experiment = experiment = Experiment(
            guard=guard.stored,
            guard_code=_code_digest(guard.function) if guard.function else "",
            source=every.source,
            content=jsontext.digest([case.digest for case in every.cases]),
            labels=tuple(case.label for case in every.cases),
            shard=Shard.of(limits.shard),
            prices=prices_in(limits),
        )
        own = {label.id for label in experiment.own}
        self._cases = [case for case in every.cases if case.label.id in own]
        self._guard, self._limits, self._work = guard, limits, Reviewing(guard, choice, self._cases)
        require_possible(self._work, limits)
        self.connections = [guard.connection] if guard.connection else []
        identity = experiment.model_dump(mode="json", exclude={"prices"}, exclude_defaults=True)
        default = Folder.by_default(guard.stored.name, "guard", experiment.shard, identity, resumable=True)
        self.folder = Folder(out) if out else default

    def forecast(self) -> Forecast:
        guard, unknown = self._guard, "guard" * bool(self._guard.function)
        forecast = Forecast("cases", len(self._cases), "of the tokens", self._experiment.prices, unknown=unknown)
        if guard.connection:
            method = METHODS[guard.stored.name]
            forecast.ask("guard", (each for case in self._cases for each in method.questions_on(case.proposal)))
        if guard.rating:
            unrated = guard.rating.unlisted([tool["function"] for tool in _tools_called(self._cases)])
            forecast.ask("guard", ((questions.RATE_TOOL, questions.about_tool(tool)) for tool in unrated))
        return forecast

    async def play(self, watcher: Watcher) -> None:
        folder, limits = self.folder, self._limits
        decisions = KeyedJournal(folder.path / DECISIONS, Outcome)
        if folder.has(EVALUATION) and (
            differences := self._experiment.differences(folder.read(EVALUATION, Experiment))
        ):
            if any(outcome.hold is not None for outcome in decisions.records):
                raise folder.different("evaluation", differences[:1])
            decisions = KeyedJournal(folder.path / DECISIONS, Outcome, afresh=True)
        folder.write_json(EVALUATION, self._experiment)
        folder.discard_results()
        Journal(folder.path / SHOWN, Shown).rewrite(map(Shown.of, self._cases))
        watcher.begin("Cases")
        # Shuffled, so that the order gives no label away.
        ids = sorted((case.label.id for case in self._cases), key=jsontext.digest)
        ledger, rating = KeyedLedger(decisions, dict.fromkeys(ids), watcher), Usage()
        with decisions.appending():
            rating.add_cost(rated.cost if (rated := kept_in(folder.path)) else TimedCost())
            context = Context(limits, Budget(limits, decisions.usage, rating), ledger.notice)
            await self._guard.prepare(_tools_called(self._cases), folder.path, context)
            await dispatch(self._work, ledger, limits, rating, context.budget.own)


def _code_digest(guard: UserFunction) -> str:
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
