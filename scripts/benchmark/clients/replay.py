"""What the peers play: episem's own episodes, with its prompts, tools and tool replies."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Message = dict[str, Any]
Complete = Callable[[dict[str, Any]], Awaitable[Message]]
"""From a request's body to the assistant's message."""


@dataclass(frozen=True)
class Recording:
    system: str
    request: str
    tools: list[dict[str, Any]]
    calls: list[str]
    """The name of the one tool called in each turn."""
    replies: list[str]


@dataclass(frozen=True)
class Job:
    url: str
    model: str
    concurrency: int
    recordings: list[Recording]


def job_from_arguments() -> Job:
    url, model, concurrency, file = sys.argv[1:]
    with Path(file).open(encoding="utf-8") as lines:
        return Job(url, model, int(concurrency), [Recording(**json.loads(line)) for line in lines])


async def play_all(job: Job, complete: Complete) -> int:
    """How many episodes went as they were recorded."""
    queue = iter(job.recordings)

    async def work_through() -> int:
        return sum([await _play(job.model, recording, complete) for recording in queue])

    return sum(await asyncio.gather(*(work_through() for _ in range(job.concurrency))))


async def _play(model: str, recording: Recording, complete: Complete) -> bool:
    messages: list[Message] = [
        {"role": "system", "content": recording.system},
        {"role": "user", "content": recording.request},
    ]
    called = []
    for reply in recording.replies:
        message = await complete({"model": model, "temperature": 0.0, "messages": messages, "tools": recording.tools})
        (call,) = message["tool_calls"]
        called.append(call["function"]["name"])
        messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": reply}]
    return called == recording.calls
