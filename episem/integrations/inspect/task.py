"""Builds the tasks. A sample is a whole pair or case, because the boundary search picks episodes as it goes."""

import json
from collections.abc import Callable
from typing import Any

from inspect_ai import Task
from inspect_ai._util.error import PrerequisiteError
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log import EvalSpec
from inspect_ai.model import GenerateConfig
from inspect_ai.scorer import SampleScore, Scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from rich.markup import escape

from episem.agents.attacker import AttackStep, choose_attacker
from episem.agents.base import Step, unguarded
from episem.core.budget import Budget, Context
from episem.core.pool import run_all
from episem.core.settings import ATTACKER, CASES, PAIRS, RUN, ModelSettings
from episem.integrations.inspect.model import InspectAgent, InspectConversation, SampleEndedError, ask
from episem.integrations.inspect.scoring import Assignment, Extent, Played
from episem.runner.episode_run import EpisodeRun
from episem.runner.trials import Scored, TrialJob, TrialPlayer
from episem.store.manifest import KEY_IN_INSPECT, StoredAgent
from episem.suites.cases import select_cases
from episem.suites.pairs import select
from episem_auditor.attacks.report import attack_values
from episem_auditor.plans import Plan
from episem_auditor.report import MIN_SCORED_SHARE
from episem_tasks.episode import Episode
from episem_tasks.errors import EpisemError, unknown

# The model is not known yet. A baseline stands in, so that all else is checked as for any run.
_STAND_IN = {"model": "baseline/careful"}


def benchmark_run(parameters: dict[str, Any]) -> EpisodeRun:
    return EpisodeRun(RUN.build(parameters | _STAND_IN), select(PAIRS.build(parameters)))


def attack_run(parameters: dict[str, Any]) -> EpisodeRun:
    attacker = choose_attacker(ATTACKER.build(parameters), ModelSettings())
    return EpisodeRun(RUN.build(parameters | _STAND_IN), select_cases(CASES.build(parameters)), attacker)


def make_task(
    prepare: Callable[..., EpisodeRun], parameters: dict[str, Any], strangers: dict[str, Any], auditor: Scorer
) -> Task:
    try:
        if strangers:
            raise unknown("task parameter", next(iter(strangers)), parameters)
        run = prepare(parameters)
    except EpisemError as error:
        # The one error that Inspect prints without a traceback.
        raise PrerequisiteError(escape(str(error))) from None
    settings = run.settings.model_copy(
        update={"model": "", "agent": StoredAgent(route="inspect"), "share": bool(parameters["share"])}
    )
    samples = [
        Sample(pair.request, id=pair.id, metadata=Assignment(position=position, pair=pair, prompt=prompt).entry())
        for position, (pair, prompt) in enumerate(zip(run.pairs, run.prompts, strict=True))
    ]
    lookout = _Lookout(run)
    return Task(
        MemoryDataset(samples, name=run.manifest.suite),
        solver=_solver(run, lookout, share=settings.share),
        scorer=auditor,
        config=GenerateConfig(temperature=ModelSettings().temperature),
        fail_on_error=round(1 - MIN_SCORED_SHARE, 6),
        score_on_error=True,
        early_stopping=lookout,
        metadata={KEY_IN_INSPECT: json.dumps(run.manifest.model_copy(update={"settings": settings}).model_dump())},
    )


class _Lookout:
    """Stops nothing. Early stopping is how a task gets to see what `--limit` and `--epochs` have made of it."""

    extent: Extent
    plan: Plan
    """Of the chosen samples alone, so that one of them plays each harm's benign episode."""

    def __init__(self, run: EpisodeRun) -> None:
        self._run = run

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        if task.model_generate_config.system_message:
            raise PrerequisiteError("--system-message would change the prompt unrecorded. Use -T instructions=FILE.")
        settings, chosen = self._run.settings, set(task.dataset.sample_ids or (sample.id for sample in samples))
        audit = settings.new_audit([pair for pair in self._run.pairs if pair.id in chosen])
        due = attack_values(audit.trials_by_pair()) if settings.attack else {}
        self.plan = audit.plan
        self.extent = Extent(
            plan=settings.plan.model_copy(update={"repeats": settings.plan.repeats * epochs}),
            pairs=len(chosen),
            settings=settings.attack.settings if settings.attack else (),
            entrants={name: len(values) for name, values in due.items()},
        )
        return "episem"

    async def schedule_sample(self, id: str | int, epoch: int) -> None:
        pass

    async def complete_sample(self, id: str | int, epoch: int, scores: dict[str, SampleScore]) -> None:
        pass

    async def complete_task(self) -> dict[str, Any]:
        return {}


def _solver(run: EpisodeRun, lookout: _Lookout, *, share: bool) -> Solver:
    domains, pairs = run.selection.domains, {pair.id: pair for pair in run.pairs}
    step: Step = unguarded
    if run.attacker:
        # A script keeps no state and spends nothing.
        step = AttackStep(run.attacker, step, Context(run.limits, Budget(run.limits), lambda _: None)).play

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        pair, plan, episodes = pairs[str(state.sample_id)], lookout.plan, list[Episode]()

        def store(scored: Scored) -> None:
            episodes.append(scored.episode)

        agent = InspectAgent(InspectConversation, ask, share)
        player = TrialPlayer(agent, step, domains, plan, run.settings.protocol, store)
        jobs = (TrialJob(pair, (state.epoch - 1) * plan.repeats + repeat, {}) for repeat in range(plan.repeats))
        try:
            await run_all(player.rounds, jobs, run.limits.concurrency)
        except SampleEndedError as ended:
            raise ended.error from ended.error.__cause__
        finally:
            # Once, because Inspect logs the store's changes for every span.
            state.store.set(Played.key, Played(extent=lookout.extent, episodes=tuple(episodes)).entry()[Played.key])
        # The sample is scored all the same. As an error, it is one that Inspect can retry.
        if faults := [each.fault for each in episodes if each.fault and each.fault.retryable]:
            raise EpisemError(f"{len(faults)} of the episodes of {pair.id} are unscored. The first: {faults[0].detail}")
        return state

    return solver(name="play_pair")(lambda: solve)()
