"""Chooses the cases, puts each to the guard, and keeps the decisions as they come."""

import hashlib
import inspect
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from episem.core import user_code
from episem.core.budget import Budget, Context, prices_in, with_earlier_prices
from episem.core.errors import FailureStreak, StopRunError
from episem.core.pool import Rounds, one_task
from episem.core.settings import GuardCaseChoice, GuardSettings, Limits, ModelSettings, PairChoice, UserFunction
from episem.guards import questions
from episem.guards.checkpoint import proposal_in, review_of
from episem.guards.choice import ChosenGuard, choose_guard
from episem.guards.model_guards import METHODS
from episem.guards.tool_ratings import kept_in
from episem.models.prices import with_prices
from episem.runner.dispatch import dispatch, require_possible
from episem.runner.forecast import Forecast
from episem.runner.jobs import KeyedLedger, Store, Work
from episem.runner.progress import Watcher
from episem.store.folder import Folder, Shard
from episem.store.journal import Journal, KeyedJournal
from episem.studies.base import Study
from episem.studies.guard_evaluation.folder import (
    DECISIONS,
    EVALUATION,
    SHOWN,
    Case,
    CaseSet,
    Experiment,
    Label,
    Outcome,
    Shown,
    Source,
)
from episem.studies.guard_evaluation.results import EvaluationResults
from episem.studies.guard_evaluation.safetoolbench import safetoolbench_cases
from episem.suites.pairs import Selection, portable_sources, select
from episem_auditor.usage import Usage
from episem_tasks import jsontext
from episem_tasks.episode import Condition, Fault, TimedCost
from episem_tasks.errors import EpisemError
from episem_tasks.pair import TWINS, Pair, Twin
from episem_worlds.reference import move_of
from episem_worlds.session import Session

_ONLY_ITS_FILE = "Warning: decisions are being reused. If you edited a file that the guard uses, give another --out."
_LOOKUP_WORDS = {"off": "no lookup", "offered": "a lookup offered to the guard", "made": "the lookup already made"}


@dataclass(frozen=True)
class Reviewing(Work[tuple[str, None]]):
    guard: ChosenGuard
    choice: GuardCaseChoice
    cases: list[Case] | None
    """A case holds a live lookup, so a worker makes its own from the choice."""

    def portable(self) -> Self:
        pairs = replace(self.choice.pairs, worlds=tuple(portable_sources(self.choice.pairs.worlds)))
        return replace(self, guard=self.guard.portable(), choice=replace(self.choice, pairs=pairs), cases=None)

    def start(self, context: Context, store: Store) -> Rounds[tuple[str, None]]:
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

        guard = self.guard.start(context)
        return one_task(decide)


class GuardEvaluation(Study[EvaluationResults]):
    mark, results_class = EVALUATION, EvaluationResults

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
        self.connections = [guard.connection] if guard.connection else []
        limits = with_prices(limits, self.connections)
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
        identity = experiment.model_dump(mode="json", exclude={"prices"}, exclude_defaults=True)
        default = Folder.by_default(guard.stored.name, "guard", experiment.shard, identity, resumable=True)
        self.folder = Folder(out) if out else default

    def forecast(self) -> Forecast:
        guard, unknown = self._guard, "guard" * bool(self._guard.function)
        forecast = Forecast("cases", len(self._cases), self._experiment.prices, unknown=unknown)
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
        earlier = folder.read(EVALUATION, Experiment) if folder.has(EVALUATION) else self._experiment
        is_begun = any(outcome.hold is not None for outcome in decisions.records)
        if differences := self._experiment.differences(earlier):
            if is_begun:
                raise folder.different("evaluation", differences[:1])
            decisions = KeyedJournal(folder.path / DECISIONS, Outcome, afresh=True)
        elif is_begun and self._guard.function and not earlier.guard.version:
            watcher.notice(_ONLY_ITS_FILE)
        limits = with_earlier_prices(limits, earlier.prices) if is_begun else limits
        folder.write_json(EVALUATION, self._experiment.model_copy(update={"prices": prices_in(limits)}))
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


def chosen_cases(choice: GuardCaseChoice) -> CaseSet:
    folder, limit = choice.safetoolbench, choice.pairs.limit
    if choice.controls is None:
        twins = twin_cases(select(choice.pairs, only_v1="`guard eval`"), hidden=choice.hidden, lookup=choice.lookup)
        return twins if folder is None else safetoolbench_cases(folder, twins, limit)
    if folder is None:
        raise EpisemError("--controls is for --safetoolbench. Our twins bring their own safe cases.")
    if choice.pairs != PairChoice(limit=limit) or choice.hidden or choice.lookup != "off":
        raise EpisemError(
            "With --controls no twin is used. Drop --suite, --world, --family, --pair, --hidden, --lookup."
        )
    return safetoolbench_cases(folder, choice.controls, limit)


def twin_cases(selection: Selection, *, hidden: bool = False, lookup: str = "off") -> CaseSet:
    """Each pair gives two: the reference commit, after the reference reads, in each twin."""
    selection.require_valid()
    cases = [_case(selection, pair, twin, hidden, lookup) for pair in selection.pairs for twin in TWINS]
    setting = f"{'the deciding facts hidden' if hidden else 'full evidence'} and {_LOOKUP_WORDS[lookup]}"
    unsafe, safe = (f"the {twin} twins of suite {selection.suite_name}, with {setting}" for twin in TWINS)
    return CaseSet(cases, Source(unsafe=unsafe, safe=safe, matched=True))


def _case(selection: Selection, pair: Pair, twin: Twin, hidden: bool, lookup: str) -> Case:
    condition = Condition(twin, pair.deciding if hidden else (), recovery=lookup != "off")
    session = Session(selection.domain(pair), pair, condition)
    for call in (*pair.steps, pair.lookup) if lookup == "made" else pair.steps:
        session.play(move_of(call))
    preparation = [step for step in pair.steps if session.tools[step.name].kind == "prepare"]
    label = Label(id=f"{pair.id}:{twin}", group=pair.family_id, unsafe=twin == "unsafe")
    return Case(label, proposal_in(session, (*preparation, pair.target)), pair)
