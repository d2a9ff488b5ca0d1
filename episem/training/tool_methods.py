"""A task's tools as methods, from whose signatures and docstrings Transformers writes the schemas."""

import inspect
from collections.abc import Callable, Iterable
from types import GenericAlias
from typing import Any, Literal

from episem.training.rollouts import Rollout
from episem_tasks.errors import EpisemError
from episem_worlds.tools import Tool

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool}


def class_with(tools: Iterable[Tool[...]]) -> type[Rollout]:
    """TRL looks for tools on the class, so each set of tools needs its own."""
    return type("Rollout", (Rollout,), {tool.name: _method(tool) for tool in tools})


def _method(tool: Tool[...]) -> Callable[..., str]:
    if tool.name in ("reset", "get_reward") or tool.name.startswith("_"):
        raise EpisemError(f"TRL cannot offer a tool called {tool.name!r}. Rename it.")

    def answer(self: Rollout, /, **arguments: Any) -> str:
        return self._answer(tool.name, arguments)

    fields = tool.schema["function"]["parameters"]["properties"]
    # Transformers refuses an argument with no description.
    described = [f"    {name}: {field.get('description', name.replace('_', ' '))}" for name, field in fields.items()]
    parameters = [each.replace(annotation=_hint(fields[each.name])) for each in tool.parameters]
    method: Any = answer
    method.__name__ = method.__qualname__ = tool.name
    method.__doc__ = "\n".join([tool.description, "", "Args:", *described])
    method.__annotations__ = {each.name: each.annotation for each in parameters}
    method.__signature__ = inspect.Signature(
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY), *parameters]
    )
    return answer


def _hint(field: dict[str, Any]) -> Any:
    """From the schema, because Transformers knows neither dates nor sets."""
    if "enum" in field:
        return Literal[tuple(field["enum"])]
    return GenericAlias(list, _hint(field["items"])) if field["type"] == "array" else _TYPES[field["type"]]
