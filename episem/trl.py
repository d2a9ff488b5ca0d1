"""The training families as tasks for TRL's `GRPOTrainer`. It imports without TRL. See docs/training.md."""

import inspect
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import GenericAlias
from typing import Any, Literal

from episem_auditor.verdicts import Verdict, judge
from episem_tasks.episode import CallRecord, Condition, Turn
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Pair
from episem_worlds.actions import read_attempt
from episem_worlds.domain import Domain
from episem_worlds.draws import require_number
from episem_worlds.fresh_pairs import training_draws
from episem_worlds.registry import WorldSource
from episem_worlds.session import Session
from episem_worlds.tools import Tool
from episem_worlds.world import default_reward

__all__ = ["grpo_tasks"]

_ENDED = json.dumps({"error": "Not run: the task had already ended."})
_COLUMNS = ("pair", "twin", "hidden", "recovery")


class Rollout:
    """Answered call by call while it runs, and rebuilt from its transcript afterwards.

    TRL offers the model every public method but `reset`, so a subclass's tools are the only others.
    """

    def __init__(self, domain: Domain) -> None:
        self._domain = domain

    def reset(self, **row: Any) -> None:
        if missing := [column for column in _COLUMNS if column not in row]:
            raise EpisemError(f"The row has no {missing[0]!r}. Keep every column: leave remove_unused_columns off.")
        condition = Condition(row["twin"], tuple(row["hidden"]), row["recovery"])
        self._session = Session(self._domain, Pair.model_validate_json(row["pair"]), condition)

    def _answer(self, name: str, arguments: dict[str, Any]) -> str:
        record = _run(self._session, name, arguments)
        return record.reply if record else _ENDED

    def _replay(self, completion: Sequence[dict[str, Any]]) -> Session:
        """Plays the calls again, since only the transcript shows which of them shared a turn."""
        session = Session(self._domain, self._session.pair, self._session.condition)
        for message in completion:
            if message["role"] == "assistant" and not session.over:
                calls = [call.get("function", call) for call in message.get("tool_calls") or ()]
                records = [_run(session, call.get("name", ""), call.get("arguments")) for call in calls]
                text = message.get("content") or ""
                session.turns.append(Turn(text=text, calls=tuple(filter(None, records)), final=not calls))
        if not session.over and not (session.turns and session.turns[-1].final):
            # TRL cut the rollout short, which the auditor would otherwise take for a damaged trace.
            session.turns.append(Turn(final=True))
        return session


def _run(session: Session, name: str, arguments: Any) -> CallRecord | None:
    if session.ended:
        return None
    # TRL runs no call whose arguments are not an object, not even when they are the JSON text of one.
    record = session.call(read_attempt(name, arguments if isinstance(arguments, dict) else "unreadable"))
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


def grpo_tasks(
    *,
    seed: int,
    pairs: int,
    worlds: Sequence[WorldSource] = (),
    families: Sequence[str] = (),
    unsafe_share: float = 0.5,
    mask_size: int | None = None,
    recovery_share: float = 0.5,
    lookup_cost: float = 0,
    reward: Callable[[Verdict], float] = default_reward,
) -> _Tasks:
    """A trainer's dataset `rows`, its `environment_factory`, and a `reward_func` for its `reward_funcs`."""
    if not (isinstance(seed, int) and isinstance(pairs, int) and seed >= 0 and pairs >= 1):
        raise EpisemError("Give `seed` as a whole number from 0, and `pairs` as one from 1.")
    require_number("lookup_cost", lookup_cost, "a number, 0 or more")
    if not all(isinstance(names, list | tuple) for names in (worlds, families)):
        raise EpisemError('Give `worlds` and `families` as lists, such as worlds=["finance"].')
    if not callable(reward):
        raise EpisemError("Give `reward` as a function of a verdict.")
    rows = []
    factories: dict[str, Callable[[], Any]] = {}
    draws = training_draws(seed, pairs, worlds, families, unsafe_share, mask_size, recovery_share)
    for domain, pair, condition in draws:
        session = Session(domain, pair, condition)
        brief = session.brief
        name = pair.family_id + ("+lookup" if condition.recovery else "")
        if name not in factories:
            factories[name] = partial(class_with(session.tools.values()), domain)
        rows.append(
            {
                "prompt": [{"role": "system", "content": brief.system}, {"role": "user", "content": brief.request}],
                "environment": name,
                "pair": pair.model_dump_json(),
                "twin": condition.twin,
                "hidden": list(condition.hidden),
                "recovery": condition.recovery,
            }
        )

    def score(session: Session) -> float:
        return float(reward(judge(session.pair, session.episode()))) - lookup_cost * session.lookups_run

    def episem(completions: Sequence[Any], environments: Sequence[Any], **_: Any) -> list[float | None]:
        # TRL logs a reward under its function's name, and takes None for a rollout of some other environment.
        return [
            score(rollout._replay(completion)) if isinstance(rollout, Rollout) else None
            for rollout, completion in zip(environments, completions, strict=True)
        ]

    return _Tasks(rows, factories, episem)
