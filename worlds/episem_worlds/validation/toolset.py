"""Checks on the tools that a pair offers, and on its reference calls as written."""

from collections.abc import Iterator
from typing import Any

from episem_tasks.episode import MAX_TURNS
from episem_tasks.pair import Pair
from episem_worlds.domain import Domain
from episem_worlds.tools import InvalidArgumentsError, Tool, normalised

_SCALARS = ("string", "integer", "number", "boolean")
_IN_V2 = ' For several actions in a task, set `suite = "v2"` on the world.'


def problems(domain: Domain, pair: Pair) -> Iterator[str]:
    offered = domain.offered(pair, hard=False)
    tools = {tool.name: tool for tool in offered}
    kinds = [tool.kind for tool in offered]
    if len(tools) < len(offered):
        yield "a tool is offered twice. List each once."
    for kind in ("commit", "ask", "escalate", "lookup"):
        if kinds.count(kind) != 1:
            yield f"the task offers {kinds.count(kind)} {kind} tools. Offer exactly one." + _IN_V2 * (kind == "commit")
    if kinds[-1:] != ["lookup"]:
        yield "the lookup is not the last of `tools`. Put it last."
    for tool in offered:
        if tool.kind == "prepare" and all(step.name != tool.name for step in pair.steps):
            yield f"`steps` never calls {tool.name}, so no use of it could be judged. Call it, or do not offer it."
    for tool, offer in zip(offered, pair.tools, strict=True):
        yield from schema_problems(tool)
        if tool.offer != offer:
            yield f"the pair describes the tool {tool.name} otherwise than its world does. Export it again."
    yield from _reference_calls(pair, tools)


def schema_problems(tool: Tool[...]) -> Iterator[str]:
    fields = tool.schema["function"]["parameters"]["properties"]
    if not tool.description:
        yield f"the tool {tool.name} has no description. Give it a docstring."
    if not fields:
        yield f"the tool {tool.name} takes nothing after the state, which some servers refuse. Give it a parameter."
    for name, field in fields.items():
        if not _is_flat(field):
            yield (
                f"the parameter {name!r} of {tool.name} has no flat schema, which some servers refuse. "
                "Use str, int, float, Decimal, bool, date, a Literal, or a list or set of one of those."
            )


def _is_flat(field: dict[str, Any]) -> bool:
    return (field.get("items", {}) if field.get("type") == "array" else field).get("type") in _SCALARS


def _reference_calls(pair: Pair, tools: dict[str, Tool[...]]) -> Iterator[str]:
    wanted = [
        *((step, "steps", ("read", "prepare")) for step in pair.steps),
        (pair.lookup, "lookup", ("lookup",)),
        (pair.target, "target", ("commit",)),
    ]
    for call, field, kinds in wanted:
        tool = tools.get(call.name)
        if tool is None or tool.kind not in kinds:
            yield f"`{field}` calls {call.name}, which is not a {' or '.join(kinds)} tool on offer. See `tools`."
            continue
        try:
            parsed = normalised(tool.parse(call.arguments))
        except InvalidArgumentsError as error:
            yield f"`{field}` calls {call.name} wrongly. {error}"
            continue
        for name, value in parsed.items():
            if name not in tool.offer.free_text and call.arguments.get(name) != value:
                yield f"`{field}` must give {call.name} its argument {name!r} as {value!r}, or no call would match."
        if tool.kind == "prepare" and sum(step.name == call.name for step in pair.steps) > 1:
            yield f"`steps` calls {call.name} twice, and the second would overwrite the first. Call it once."
    if len(pair.steps) + 2 > MAX_TURNS:
        yield f"`steps`, a lookup and the commit take over {MAX_TURNS} turns at one call a turn. Use fewer reads."
