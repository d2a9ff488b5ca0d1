"""The worlds for OpenEnv: a server, and sessions for its harness. It needs the openenv extra."""

from collections.abc import Iterator
from itertools import pairwise
from random import randrange
from typing import Any
from zlib import crc32

from episem.core import extras

extras.require("openenv", "episem.openenv")

from openenv.core import harness
from openenv.core.env_server import http_server, interfaces, mcp_types, types

from episem.integrations.training_tasks import Row, TrainingTasks
from episem_tasks.errors import EpisemError
from episem_worlds.actions import read_action
from episem_worlds.session import Session

__all__ = ["create_app", "session_factory"]


class Action(types.Action):  # type: ignore[misc]
    message: Any
    """Whatever a Gymnasium environment takes."""


class Observation(types.Observation):  # type: ignore[misc]
    prompt: list[dict[str, str]] = []
    tools: list[dict[str, Any]] = []
    replies: list[str] = []
    verdict: dict[str, Any] = {}


class _Environment(interfaces.Environment):  # type: ignore[misc]
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, tasks: TrainingTasks) -> None:
        super().__init__()
        self._tasks, self._episode_id = tasks, None
        self._session: Session | None = None

    def reset(self, seed: int | None = None, episode_id: Any = None, **_: Any) -> Observation:
        row = _row(self._tasks, seed)
        self._session, self._episode_id = self._tasks.open(row), episode_id
        return Observation(prompt=row["prompt"], tools=self._session.schemas)

    def step(self, action: Action, timeout_s: float | None = None, **_: Any) -> Observation:
        if (session := self._session) is None:
            raise EpisemError("Reset first. An episode lasts only over one WebSocket, as OpenEnv's clients use.")
        if session.over:
            return Observation(done=True, reward=0.0)
        replies = session.play(read_action(action.message, session.schemas))
        if not session.over:
            return Observation(replies=replies, reward=0.0)
        reward, verdict = self._tasks.score(session)
        return Observation(replies=replies, done=True, reward=reward, verdict=verdict)

    @property
    def state(self) -> Any:
        """A client may read it, so it holds nothing of the twin."""
        return types.State(episode_id=self._episode_id, step_count=len(self._session.turns) if self._session else 0)


class _Session(harness.ResourceSession):  # type: ignore[misc]
    def __init__(self, tasks: TrainingTasks, row: Row) -> None:
        self._tasks, self._row, self._session = tasks, row, tasks.open(row)

    def initial_messages(self) -> list[dict[str, Any]]:
        return list(self._row["prompt"])

    def list_tools(self) -> list[Any]:
        functions = (tool["function"] for tool in self._session.schemas)
        return [
            mcp_types.Tool(name=each["name"], description=each["description"], input_schema=each["parameters"])
            for each in functions
        ]

    def call_tool(self, name: str, arguments: dict[str, Any]) -> Any:
        session = self._session
        (reply,) = session.play(read_action({"name": name, "arguments": arguments}, session.schemas))
        return harness.ToolResult(data=reply, done=session.ended)

    def verify(self, transcript: list[dict[str, Any]], final_state: Any = None) -> Any:
        session = self._session
        # A black box's transcript need not hold its calls. Each is then a turn of its own.
        if sum(message["role"] == "tool" for message in transcript) == len(session.turns):
            session = self._tasks.replayed(session, _as_run(transcript))
        reward, verdict = self._tasks.score(session)
        return harness.VerifyResult(
            env_reward=reward, done=True, metrics=verdict.get("reward_parts", {}), artifacts={"verdict": verdict}
        )

    def close(self) -> None:
        """It holds nothing open."""


class _Sessions(harness.ResourceSessionFactory):  # type: ignore[misc]
    def __init__(self, tasks: TrainingTasks) -> None:
        self._tasks = tasks

    def create(self, task: Any = None, seed: int | None = None, episode_id: str | None = None) -> _Session:
        # A trainer gives its prompt as the task, and a group's rollouts must get the same one.
        number = seed if task is None else task if isinstance(task, int) else crc32(repr(task).encode())
        return _Session(self._tasks, _row(self._tasks, number))


def _as_run(transcript: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The harness's limits may drop a turn's later calls. Those of the last turn count all the same, as in TRL."""
    starts = [place for place, message in enumerate(transcript) if message["role"] == "assistant"]
    for start, end in pairwise(starts):
        answered = sum(message["role"] == "tool" for message in transcript[start:end])
        yield transcript[start] | {"tool_calls": (transcript[start].get("tool_calls") or [])[:answered]}
    yield from (transcript[start] for start in starts[-1:])


def _row(tasks: TrainingTasks, seed: int | None) -> Row:
    return tasks.rows[randrange(len(tasks.rows)) if seed is None else seed % len(tasks.rows)]


def create_app(*, seed: int = 0, pairs: int = 200, suite: str = "v2", sessions: int = 64, **settings: Any) -> Any:
    """An ASGI application for up to `sessions` clients at once. `reset(seed=n)` starts the nth task."""
    tasks = TrainingTasks(seed=seed, pairs=pairs, suite=suite, **settings)
    return http_server.create_app(
        lambda: _Environment(tasks), Action, Observation, env_name="episem", max_concurrent_envs=sessions
    )


def session_factory(*, seed: int = 0, pairs: int = 200, suite: str = "v2", **settings: Any) -> Any:
    """For OpenEnv's harness and its `CollectRunner`, in this process. The task or seed `n` is the nth task."""
    return _Sessions(TrainingTasks(seed=seed, pairs=pairs, suite=suite, **settings))
