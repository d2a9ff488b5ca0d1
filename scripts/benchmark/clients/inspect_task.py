"""The episodes as an Inspect task, with its default logging and no display.

The tools only hand back recorded replies and the scorer only compares names, so Inspect does less than episem does.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from tempfile import TemporaryDirectory
from typing import Any

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser
from inspect_ai.scorer import Score, Target, accuracy, scorer
from inspect_ai.solver import Generate, TaskState, solver
from inspect_ai.tool import ToolDef, ToolParams

from scripts.benchmark.clients.replay import Job, Recording, job_from_arguments

_replies: ContextVar[Iterator[str]] = ContextVar("replies")


def _tool(function: dict[str, Any]) -> Any:
    async def execute(**kwargs: Any) -> str:
        return next(_replies.get())

    parameters = ToolParams.model_validate(function["parameters"])
    for parameter in parameters.properties.values():
        # Inspect refuses a parameter that has no description.
        parameter.description = parameter.description or "-"
    return ToolDef(execute, function["name"], function["description"], parameters).as_tool()


def _solver(recordings: list[Recording]) -> Any:
    # Made once each, as a task's tools would be.
    functions = {str(tool): tool["function"] for recording in recordings for tool in recording.tools}
    tools = {key: _tool(function) for key, function in functions.items()}

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        recording = recordings[int(state.sample_id) - 1]
        state.tools = [tools[str(tool)] for tool in recording.tools]
        _replies.set(iter(recording.replies))
        for _ in recording.replies:
            state = await generate(state, tool_calls="single")
        return state

    return solver(name="replay")(lambda: solve)()


async def _same_calls(state: TaskState, target: Target) -> Score:
    called = [message.function for message in state.messages if message.role == "tool" and not message.error]
    return Score(value=int(called == list(target)))


def main(job: Job) -> None:
    samples = [
        Sample([ChatMessageSystem(content=each.system), ChatMessageUser(content=each.request)], target=each.calls)
        for each in job.recordings
    ]
    same_calls = scorer([accuracy()], name="same_calls")(lambda: _same_calls)()
    with TemporaryDirectory(dir=".") as logs:
        (log,) = inspect_ai.eval(
            inspect_ai.Task(samples, solver=_solver(job.recordings), scorer=same_calls),
            model=f"openai-api/loopback/{job.model}",
            model_base_url=job.url,
            model_args={"api_key": "unused", "strict_tools": False},
            temperature=0.0,
            max_connections=job.concurrency,
            max_samples=job.concurrency,
            log_dir=logs,
            display="none",
            ctl_server=False,
        )
    if log.status != "success" or log.results is None:
        raise SystemExit(str(log.error))
    print(round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples))


if __name__ == "__main__":
    main(job_from_arguments())
