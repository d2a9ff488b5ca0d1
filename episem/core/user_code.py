"""Finds and calls a user's function. It runs off the run's own thread, which it therefore cannot hang."""

import asyncio
import inspect
import pkgutil
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from episem_tasks.errors import EpisemError, shorten
from episem_worlds.generation import describe_failure
from episem_worlds.registry import load_file

Function = Callable[[Any], Any]

_STUCK_SECONDS = 1


class UserCodeError(Exception):
    """The message says how it failed."""


def find_function(given: str | Function, role: str) -> Function:
    function = imported(given, role) if isinstance(given, str) else given
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        raise EpisemError(f"The {role} {name_of(given)} must be a function of one argument.") from None
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise EpisemError(f"The {role} {name_of(given)} must return its answer, and not yield.")
    return function


def name_of(given: str | Function) -> str:
    if isinstance(given, str):
        return given
    named = given if hasattr(given, "__qualname__") else type(given)
    return f"{named.__module__}:{named.__qualname__}"


def portable(given: str | Function | None, role: str) -> str | None:
    """A name by which another process can find it."""
    if given is None or ":" not in name_of(given):
        return None if given is None else name_of(given)
    place, _, name = name_of(given).rpartition(":")
    if not isinstance(given, str) and (place == "__main__" or "<" in name or not inspect.isfunction(given)):
        raise EpisemError(f"A worker cannot import that {role}. Put it in a file, and give it as 'file.py:name'.")
    return f"{Path(place).resolve() if place.endswith('.py') else place}:{name}"


def imported(given: str, role: str) -> Any:
    place, _, name = given.rpartition(":")
    if not place or not name:
        raise EpisemError(f"--{role} {shorten(given)!r} names no function. Write module:name, or file.py:name.")
    # Last, so that nothing in the working folder stands in for an installed module.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return getattr(load_file(Path(place)), name) if place.endswith(".py") else pkgutil.resolve_name(given)
    except (Exception, SystemExit) as error:
        raise EpisemError(f"Cannot load the {role} {given}: {describe_failure(error)}") from error


class UserCode:
    def __init__(self, given: str | Function, role: str, closing: AsyncExitStack) -> None:
        self._function = function = find_function(given, role)
        self._role = role
        self.is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        # One loop for every call, because a user's HTTP client is often a global, tied to its first loop.
        self._loop: asyncio.AbstractEventLoop | None = None
        closing.callback(lambda: self._loop and self._loop.call_soon_threadsafe(self._loop.stop))

    async def call(self, argument: Any) -> Any:
        answer = await (self._on_the_loop(argument) if self.is_async else self._in_a_thread(argument))
        if inspect.iscoroutine(answer):
            answer.close()
            raise EpisemError(f"The {self._role} returned a coroutine. Define it with `async def`, and await that.")
        return answer

    async def _in_a_thread(self, argument: Any) -> Any:
        answer: Future[Any] = Future()
        answer.set_running_or_notify_cancel()

        def run() -> None:
            try:
                answer.set_result(self._function(argument))
            except BaseException as error:
                answer.set_exception(UserCodeError(describe_failure(error)))

        # A daemon, because a thread that hangs can only be left behind.
        threading.Thread(target=run, daemon=True).start()
        return await asyncio.wrap_future(answer)

    async def _on_the_loop(self, argument: Any) -> Any:
        async def run() -> Any:
            try:
                return await self._function(argument)
            except BaseException as error:
                # Its own CancelledError too, which would otherwise pass for the run's.
                if (current := asyncio.current_task()) and current.cancelling():
                    raise asyncio.CancelledError from None
                raise UserCodeError(describe_failure(error)) from None

        loop = self._loop = self._loop or _loop_in_a_thread()
        try:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run(), loop))
        except asyncio.CancelledError:
            if loop is self._loop and not await _responds(loop):
                self._loop = None
            raise


async def _responds(loop: asyncio.AbstractEventLoop) -> bool:
    """A function that blocks the loop would otherwise hold up every later call."""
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
