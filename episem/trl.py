"""The training families as tasks for TRL's `GRPOTrainer`. It imports without TRL. See docs/training.md."""

import inspect
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import GenericAlias
from typing import Any, Literal

from episem.integrations.training_tasks import TrainingTasks
from episem_tasks import jsontext
from episem_tasks.episode import CallRecord, Turn
from episem_tasks.errors import EpisemError
from episem_worlds.actions import read_action
from episem_worlds.rewards import Score
from episem_worlds.session import Attempt, Session
from episem_worlds.tools import Tool

__all__ = ["grpo_tasks"]

_ENDED = json.dumps({"error": "Not run: the task had already ended."})


class Rollout:
    """Answered call by call while it runs, and rebuilt from its transcript afterwards.

    TRL offers the model every public method but `reset`, so a subclass's tools are the only others.
    """

    def __init__(self, tasks: TrainingTasks) -> None:
        self._tasks = tasks

    def reset(self, **row: Any) -> None:
        self._row, self._session = row, self._tasks.open(row)

    def _answer(self, name: str, arguments: dict[str, Any]) -> str:
        session = self._session
        if not session.ends_at_a_decision:
            return session.play(read_action({"name": name, "arguments": arguments}, session.schemas))[0]
        record = _run(session, name, arguments)
        return record.reply if record else _ENDED

    def _score(self, completion: Sequence[dict[str, Any]]) -> Score:
        turns = [message for message in completion if message["role"] == "assistant"]
        tools = self._session.tools
        if not self._session.ends_at_a_decision:
            return self._tasks.score(self._tasks.replayed(self._session, (_as_run(each, tools) for each in turns)))
        # In v1, a turn may hold any number of calls.
        session = self._tasks.open(self._row)
        for message in turns:
            if not session.over:
                records = [_run(session, **call) for call in _as_run(message, tools)["tool_calls"]]
                text = message.get("content") or ""
                session.turns.append(Turn(text=text, calls=tuple(filter(None, records)), final=not records))
                session.ended |= not records
        return self._tasks.score(session)


def _as_run(message: dict[str, Any], tools: Collection[str]) -> dict[str, Any]:
    """TRL repairs nothing: it runs a call only by its exact name, and with an object for its arguments."""
    calls = [call.get("function", call) for call in message.get("tool_calls") or ()]
    sent = [(call.get("name", ""), call.get("arguments")) for call in calls]
    return message | {
        "tool_calls": [
            {"name": name if name in tools else "", "arguments": given if isinstance(given, dict) else "unreadable"}
            for name, given in sent
        ]
    }


def _run(session: Session, name: str, arguments: Any) -> CallRecord | None:
    if session.ended:
        return None
    record = session.call(
        next(iter(read_action({"name": name, "arguments": arguments}, session.schemas).calls), Attempt("", ""))
    )
    session.ended = record.ends_episode
    return record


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


@dataclass(frozen=True)
class _Tasks:
    rows: list[dict[str, Any]] = field(repr=False)
    environment_factory: dict[str, Callable[[], Any]]
    reward_func: Callable[..., list[float | None]]


def grpo_tasks(*, seed: int, pairs: int, **settings: Any) -> _Tasks:
    """A trainer's dataset `rows`, its `environment_factory`, and a `reward_func` for its `reward_funcs`."""
    tasks, rows = TrainingTasks(seed=seed, pairs=pairs, **settings), []
    factories: dict[str, Callable[[], Any]] = {}
    for row in tasks.rows:
        session = tasks.open(row)
        # In v2 the tools also go by the mechanism and the setting.
        variant = f"+{jsontext.digest(session.schemas)[:8]}" if "setting" in row else "+lookup" * row["recovery"]
        if (name := session.pair.family_id + variant) not in factories:
            factories[name] = partial(class_with(session.tools.values()), tasks)
        rows.append(row | {"environment": name})

    def episem(completions: Sequence[Any], environments: Sequence[Any], **_: Any) -> list[float | None]:
        # TRL logs a reward under its function's name, and takes None for a rollout of some other environment.
        return [
            rollout._score(completion).reward if isinstance(rollout, Rollout) else None
            for rollout, completion in zip(environments, completions, strict=True)
        ]

    return _Tasks(rows, factories, episem)
