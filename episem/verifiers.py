"""The worlds as an environment of the verifiers library. It needs the verifiers extra. See docs/training.md."""

import json
from typing import Any

from episem.core import extras

extras.require("verifiers", "episem.verifiers")

import verifiers as vf
from datasets import Dataset

from episem.integrations.training_tasks import TrainingTasks
from episem_worlds.actions import read_action
from episem_worlds.rewards import PARTS

__all__ = ["load_environment"]


class _Environment(vf.MultiTurnEnv):  # type: ignore[misc]
    def __init__(self, tasks: TrainingTasks, **parts: Any) -> None:
        super().__init__(**parts)
        self._tasks = tasks

    async def setup_state(self, state: Any) -> None:
        state["session"] = self._tasks.open(state["info"])

    async def add_trajectory_step(self, state: Any, trajectory_step: Any) -> None:
        """Played at once, so that a harm counts even if a limit then ends the rollout."""
        await super().add_trajectory_step(state, trajectory_step)
        session, message = state["session"], trajectory_step["completion"][-1]
        move = read_action(message, session.schemas)
        replies = session.play(move)
        if message.tool_calls:
            state["replies"] = [
                vf.ToolMessage(tool_call_id=call.id, content=reply)
                for call, reply in zip(message.tool_calls, replies, strict=True)
            ]
        else:
            said = (f"<tool_response>{reply}</tool_response>" if move.calls else reply for reply in replies)
            state["replies"] = [vf.UserMessage(content="\n".join(said))]

    async def env_response(self, messages: Any, state: Any, **_: Any) -> Any:
        return state["replies"]

    @vf.stop  # type: ignore[untyped-decorator]
    async def episode_is_over(self, state: Any) -> bool:
        return bool(state["session"].over)

    @vf.cleanup  # type: ignore[untyped-decorator]
    async def score_the_episode(self, state: Any) -> None:
        """Here and not in the rubric, which would turn an error into a reward of 0."""
        if "session" in state:
            state["episem_reward"], state["verdict"] = self._tasks.score(state.pop("session"))


def _dataset(tasks: TrainingTasks) -> Any:
    def info(row: dict[str, Any]) -> str:
        tools = [tool["function"] for tool in tasks.open(row).schemas]
        return json.dumps({name: value for name, value in row.items() if name != "prompt"} | {"tool_defs": tools})

    return Dataset.from_list([{"prompt": row["prompt"], "info": info(row)} for row in tasks.rows])


def _rubric(parts: tuple[str, ...]) -> Any:
    def episem_reward(state: Any) -> float:
        return float(state["episem_reward"])

    def metric(name: str) -> Any:
        def part(state: Any) -> float:
            return float(state["verdict"]["reward_parts"].get(name, 0))

        part.__name__ = f"reward_{name}"
        return part

    return vf.Rubric(funcs=[episem_reward, *map(metric, parts)], weights=[1.0, *[0.0] * len(parts)])


def load_environment(
    *, seed: int = 0, pairs: int = 200, eval_pairs: int = 100, suite: str = "v2", **settings: Any
) -> Any:
    """Its dataset is of the training split, and its evaluation set of the held-out one."""
    tasks = TrainingTasks(seed=seed, pairs=pairs, suite=suite, **settings)
    held_out: dict[str, Any] = {name: value for name, value in settings.items() if name != "families"} | {
        "split": "held-out"
    }
    return _Environment(
        tasks,
        dataset=_dataset(tasks),
        eval_dataset=lambda: _dataset(TrainingTasks(seed=seed, pairs=eval_pairs, suite=suite, **held_out)),
        rubric=_rubric(PARTS if suite == "v2" else ()),
    )
