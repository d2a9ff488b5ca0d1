"""Works through a list, a few items at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


async def each_at_once(items: Sequence[Item], work: Callable[[Item], Awaitable[None]], concurrency: int) -> None:
    """The first error cancels the rest, and is raised as itself."""
    waiting = iter(items)

    async def take_turns() -> None:
        for item in waiting:
            await work(item)
            # Work that never waits would otherwise shut out Ctrl-C.
            await asyncio.sleep(0)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(concurrency, len(items))):
                group.create_task(take_turns())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
