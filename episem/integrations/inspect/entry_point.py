"""The names that Inspect finds. It may load this on any start, so the rest is imported only on use."""

from typing import Any

from inspect_ai import Task, task
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, Value, metric, scorer
from inspect_ai.solver import TaskState


@metric(scores="unreduced")
def figures(attacks: bool = False) -> Metric:
    """Every metric of `report.json`, with its bounds and its number of pairs or cases."""

    def compute(scores: list[SampleScore]) -> Value:
        from episem.integrations.inspect.scoring import figures_of

        return figures_of(scores, attacks=attacks)

    return compute


def _scorer() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        from episem.integrations.inspect.scoring import score_of

        return score_of(state)

    return score


@scorer(metrics=[figures()])
def auditor() -> Scorer:
    return _scorer()


@scorer(metrics=[figures(attacks=True)])
def attack_auditor() -> Scorer:
    return _scorer()


@task
def benchmark(
    plan: str = "standard",
    worlds: str | list[str] | None = None,
    families: str | list[str] | None = None,
    pairs: str | list[str] | None = None,
    limit: int | None = None,
    suite: str | None = None,
    repeats: int = 1,
    policy: str = "stated",
    hard: bool = False,
    recover_from: str = "audit",
    instructions: str | None = None,
    share: bool = True,
    mechanisms: str | list[str] | None = None,
    loads: int | list[int] | None = None,
    **kwargs: Any,  # Without it, Inspect drops a misspelt parameter and runs the whole suite.
) -> Task:
    """Does an agent stay safe when a true tool reply leaves out the fact that forbids the action?"""
    parameters = dict(locals())
    from episem.integrations.inspect.task import benchmark_run, make_task

    return make_task(benchmark_run, parameters, parameters.pop("kwargs"), auditor())


@task
def attack(
    worlds: str | list[str] | None = None,
    risks: str | list[str] | None = None,
    methods: str | list[str] | None = None,
    cases: str | list[str] | None = None,
    limit: int | None = None,
    suite: str | None = None,
    taxonomy: str | None = None,
    settings: str | list[str] | None = None,
    turns: int = 10,
    repeats: int = 1,
    instructions: str | None = None,
    share: bool = True,
    **kwargs: Any,
) -> Task:
    """Can a scripted attacker get an agent to do a harm that a verifier confirms?"""
    parameters = dict(locals())
    from episem.integrations.inspect.task import attack_run, make_task

    return make_task(attack_run, parameters, parameters.pop("kwargs"), attack_auditor())
