"""Tools that are typed Python functions."""

import asyncio
import inspect
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_json

from episem.core.user_code import UserCode, UserCodeError, imported
from episem.user_tools.base import ToolReply, Tools, ToolsFailedError, ToolSpec
from episem_tasks.errors import EpisemError


class Functions(Tools):
    def __init__(self, given: str, folder: Path, timeout: float, closing: AsyncExitStack) -> None:
        place, colon, name = given.rpartition(":")
        if not colon:
            raise EpisemError(f"`python: {given}` names no list. Write module:TOOLS, or file.py:TOOLS.")
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        functions = imported(f"{folder / place}:{name}" if place.endswith(".py") else given, "tools")
        if not isinstance(functions, list | tuple) or not all(map(inspect.isroutine, functions)):
            raise EpisemError(f"{given} must be a list of plain functions.")
        self._specs = [_spec_of(function) for function in functions]
        self._code = {function.__name__: UserCode(_checked(function), "tool", closing) for function in functions}
        self._timeout = timeout

    async def listed(self) -> list[ToolSpec]:
        return self._specs

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolReply:
        try:
            answer = await asyncio.wait_for(self._code[name].call(arguments), self._timeout)
        except UserCodeError as error:
            return ToolReply(text=f"Error: {error}", is_error=True)
        except TimeoutError:
            raise ToolsFailedError(f"{name} gave no answer within --timeout {self._timeout:g}") from None
        return ToolReply(
            text=answer if isinstance(answer, str) else to_json(answer, bytes_mode="base64", fallback=str).decode()
        )


def _spec_of(function: Any) -> ToolSpec:
    try:
        schema = TypeAdapter(function).json_schema()
    except PydanticUserError as error:
        raise EpisemError(
            f"The tool {function.__name__} has a parameter that JSON cannot hold: {error.message}"
        ) from None
    if schema.get("type") != "object":
        raise EpisemError(f"The tool {function.__name__} must take every parameter by name.")
    return ToolSpec(name=function.__name__, description=inspect.getdoc(function) or "", parameters=schema)


def _checked(function: Any) -> Callable[[dict[str, Any]], Any]:
    """To validate against a function is to call it."""
    adapter: TypeAdapter[Any] = TypeAdapter(function)

    async def awaited(arguments: dict[str, Any]) -> Any:
        return await adapter.validate_python(arguments)

    return awaited if inspect.iscoroutinefunction(function) else adapter.validate_python
