"""Builds the task. A sample is a whole pair, because the boundary search picks each episode by the last one's end."""

import json
from typing import Any

from inspect_ai import Task
from inspect_ai._util.error import PrerequisiteError
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log import EvalSpec
from inspect_ai.model import GenerateConfig
from inspect_ai.scorer import SampleScore, Scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from rich.markup import escape

from episem.execution import Execution
from episem.folder.manifest import OutsideAgent
from episem.inspect_route.agent import InspectAgent
from episem.inspect_route.asking import SampleEndedError
from episem.inspect_route.records import MANIFEST_KEY, Assignment, Extent, Played
from episem.options import checked_options
from episem.runner import Job, Runner
from episem_auditor.plans import Plan
from episem_auditor.report import MIN_SCORED_SHARE
from episem_auditor.verdicts import Verdict, judge
from episem_tasks.episode import Episode
from episem_tasks.errors import EpisemError, unknown
from episem_worlds.world import domain_of


def make_task(parameters: dict[str, Any], strangers: dict[str, Any], auditor: Scorer) -> Task:
    try:
        if strangers:
            raise unknown("task parameter", next(iter(strangers)), parameters)
        # The model is not known yet. A baseline stands in, so that all else is checked as for any run.
        run = Execution(checked_options("baseline/careful", **parameters))
    except EpisemError as error:
        # The one error that Inspect prints without a traceback.
        raise PrerequisiteError(escape(str(error))) from None
    settings = run.settings.model_copy(
        update={"model": "", "agent": OutsideAgent(route="inspect"), "share": run.options.share}
    )
    samples = [
        Sample(pair.request, id=pair.id, metadata=Assignment(position=position, pair=pair, prompt=prompt).entry())
        for position, (pair, prompt) in enumerate(zip(run.pairs, run.prompts, strict=True))
    ]
    lookout = _Lookout(settings.plan)
    return Task(
        MemoryDataset(samples, name=run.manifest.suite),
        solver=_solver(run, lookout),
        scorer=auditor,
        config=GenerateConfig(temperature=run.options.temperature),
        fail_on_error=round(1 - MIN_SCORED_SHARE, 6),
        score_on_error=True,
        early_stopping=lookout,
        metadata={MANIFEST_KEY: json.dumps(run.manifest.model_copy(update={"settings": settings}).model_dump())},
    )


class _Lookout:
    """Stops nothing. Early stopping is how a task gets to see what `--limit` and `--epochs` have made of it."""

    extent: Extent

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        if task.model_generate_config.system_message:
            raise PrerequisiteError("--system-message would change the prompt unrecorded. Use -T instructions=FILE.")
        plan = self._plan.model_copy(update={"repeats": self._plan.repeats * epochs})
        self.extent = Extent(plan=plan, pairs=len(task.dataset.sample_ids or samples))
        return "episem"

    async def schedule_sample(self, id: str | int, epoch: int) -> None:
        pass

    async def complete_sample(self, id: str | int, epoch: int, scores: dict[str, SampleScore]) -> None:
        pass

    async def complete_task(self) -> dict[str, Any]:
        return {}


def _solver(run: Execution, lookout: _Lookout) -> Solver:
    plan = run.settings.plan
    domains = {name: domain_of(world) for name, world in run.selection.worlds.items()}
    pairs = {pair.id: pair for pair in run.pairs}

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        pair, episodes = pairs[str(state.sample_id)], list[Episode]()

        def store(episode: Episode) -> Verdict:
            episodes.append(episode)
            return judge(pair, episode)

        runner = Runner(InspectAgent(share=run.options.share), domains, plan, run.settings.protocol, store)
        runner.add(Job(pair, (state.epoch - 1) * plan.repeats + repeat, {}) for repeat in range(plan.repeats))
        try:
            await runner.run(run.options.concurrency)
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
