"""An agent that is a Python function. It runs off the run's own thread, which it therefore cannot hang."""

import asyncio
import inspect
import pkgutil
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from episem.outside.gateway import Gateway
from episem.outside.supervision import AgentFailedError, OutsideAgent
from episem.outside.task import Task, is_async
from episem_tasks.errors import EpisemError, shorten
from episem_worlds.generation import describe_failure
from episem_worlds.registry import load_file

AgentFunction = Callable[[Task], Any]

_STUCK_SECONDS = 1


def find_function(given: str | AgentFunction) -> AgentFunction:
    function = _imported(given) if isinstance(given, str) else given
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        raise EpisemError(f"The agent {name_of(given)} must be a function of one argument, the task.") from None
    return function


def name_of(given: str | AgentFunction) -> str:
    if isinstance(given, str):
        return given
    named = given if hasattr(given, "__qualname__") else type(given)
    return f"{named.__module__}:{named.__qualname__}"


def _imported(given: str) -> Any:
    place, _, name = given.rpartition(":")
    if not place or not name:
        raise EpisemError(f"--agent {shorten(given)!r} names no function. Write module:name, or file.py:name.")
    # Last, so that nothing in the working folder stands in for an installed module.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return getattr(load_file(Path(place)), name) if place.endswith(".py") else pkgutil.resolve_name(given)
    except (Exception, SystemExit) as error:
        raise EpisemError(f"Cannot load the agent {given}: {describe_failure(error)}") from error


class FunctionAgent(OutsideAgent):
    def __init__(self, given: str | AgentFunction, timeout: float, notice: Callable[[str], None]) -> None:
        super().__init__(timeout, notice)
        self._function = find_function(given)
        # One loop for every episode, because an agent's HTTP client is often a global, tied to its first loop.
        self._loop: asyncio.AbstractEventLoop | None = None

    async def work(self, gateway: Gateway) -> str:
        task = Task(gateway, awaited=is_async(self._function))
        answer = await (self._on_the_loop(task) if is_async(self._function) else self._in_a_thread(task))
        if inspect.iscoroutine(answer):
            answer.close()
            raise EpisemError("The agent returned a coroutine. Define it with `async def`, and await that.")
        return "" if answer is None else str(answer)

    async def close(self) -> None:
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)

    async def _in_a_thread(self, task: Task) -> Any:
        answer: Future[Any] = Future()
        answer.set_running_or_notify_cancel()

        def run() -> None:
            try:
                answer.set_result(self._function(task))
            except BaseException as error:
                answer.set_exception(AgentFailedError(describe_failure(error)))

        # A daemon, because a thread that hangs can only be left behind.
        threading.Thread(target=run, daemon=True).start()
        return await asyncio.wrap_future(answer)

    async def _on_the_loop(self, task: Task) -> Any:
        async def run() -> Any:
            try:
                return await self._function(task)
            except BaseException as error:
                # Its own CancelledError too, which would otherwise pass for the run's.
                if (current := asyncio.current_task()) and current.cancelling():
                    raise asyncio.CancelledError from None
                raise AgentFailedError(describe_failure(error)) from None

        loop = self._loop = self._loop or _loop_in_a_thread()
        try:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run(), loop))
        except asyncio.CancelledError:
            if loop is self._loop and not await _responds(loop):
                self._loop = None
            raise


async def _responds(loop: asyncio.AbstractEventLoop) -> bool:
    """An agent that blocks the loop would otherwise hold up every later episode."""
    reached: Future[None] = Future()
    loop.call_soon_threadsafe(reached.set_result, None)
    done, _ = await asyncio.wait([asyncio.wrap_future(reached)], timeout=_STUCK_SECONDS)
    return bool(done)


def _loop_in_a_thread() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            asyncio.set_event_loop(loop)
            runner.get_loop().run_forever()

    threading.Thread(target=run, daemon=True).start()
    return loop
