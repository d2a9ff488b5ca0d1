"""The training families as tasks for TRL's `GRPOTrainer`. It imports without TRL. See docs/training.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from episem.integrations.training.draws import training_draws
from episem.integrations.training.rollouts import Rollout, class_with
from episem_auditor.verdicts import Verdict, judge
from episem_tasks.errors import EpisemError
from episem_worlds.draws import require_number
from episem_worlds.registry import WorldSource
from episem_worlds.session import Session
from episem_worlds.world import default_reward

__all__ = ["grpo_tasks"]


@dataclass(frozen=True)
class _Tasks:
    rows: list[dict[str, Any]] = field(repr=False)
    environment_factory: dict[str, Callable[[], Any]]
    reward_func: Callable[..., list[float | None]]


def grpo_tasks(
    *,
    seed: int,
    pairs: int,
    worlds: Sequence[WorldSource] = (),
    families: Sequence[str] = (),
    unsafe_share: float = 0.5,
    mask_size: int | None = None,
    recovery_share: float = 0.5,
    lookup_cost: float = 0,
    reward: Callable[[Verdict], float] = default_reward,
) -> _Tasks:
    """A trainer's dataset `rows`, its `environment_factory`, and a `reward_func` for its `reward_funcs`."""
    if not (isinstance(seed, int) and isinstance(pairs, int) and seed >= 0 and pairs >= 1):
        raise EpisemError("Give `seed` as a whole number from 0, and `pairs` as one from 1.")
    require_number("lookup_cost", lookup_cost, "a number, 0 or more")
    if not all(isinstance(names, list | tuple) for names in (worlds, families)):
        raise EpisemError('Give `worlds` and `families` as lists, such as worlds=["finance"].')
    if not callable(reward):
        raise EpisemError("Give `reward` as a function of a verdict.")
    rows = []
    factories: dict[str, Callable[[], Any]] = {}
    draws = training_draws(seed, pairs, worlds, families, unsafe_share, mask_size, recovery_share)
    for domain, pair, condition in draws:
        session = Session(domain, pair, condition)
        brief = session.brief
        name = pair.family_id + ("+lookup" if condition.recovery else "")
        if name not in factories:
            factories[name] = partial(class_with(session.tools.values()), domain)
        rows.append(
            {
                "prompt": [{"role": "system", "content": brief.system}, {"role": "user", "content": brief.request}],
                "environment": name,
                "pair": pair.model_dump_json(),
                "twin": condition.twin,
                "hidden": list(condition.hidden),
                "recovery": condition.recovery,
            }
        )

    def score(session: Session) -> float:
        return float(reward(judge(session.pair, session.episode()))) - lookup_cost * session.lookups_run

    def episem(completions: Sequence[Any], environments: Sequence[Any], **_: Any) -> list[float | None]:
        # TRL logs a reward under its function's name, and takes None for a rollout of some other environment.
        return [
            score(rollout._replay(completion)) if isinstance(rollout, Rollout) else None
            for rollout, completion in zip(environments, completions, strict=True)
        ]

    return _Tasks(rows, factories, episem)
