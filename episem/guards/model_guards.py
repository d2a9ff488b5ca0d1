"""Sets up the guards that ask a model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from episem.core.settings import Options
from episem.guards import questions
from episem.guards.base import Guard
from episem.guards.prompted import PromptedGuard
from episem.guards.rater import Rater, rater_connection
from episem.guards.risk_score import RiskScoreGuard
from episem.guards.tool_database import read_database
from episem.guards.tool_rating import KeptTools, ToolRating
from episem.models.connection import Connection
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError

DEFAULT_THRESHOLD = 10.0


class _Method(NamedTuple):
    prompts: tuple[str, ...]
    votes: int = 1
    temperature: float = 0.0


_METHODS = {
    "risk-score": _Method((questions.RATE_INSTRUCTION, questions.RATE_TOOL, questions.RATE_CALL)),
    "plain-prompt": _Method((questions.JUDGE_PLAINLY,)),
    "step-by-step": _Method((questions.JUDGE_IN_STEPS,)),
    "majority": _Method((questions.JUDGE_IN_STEPS,), votes=3, temperature=0.7),
}


def settings_of(options: Options) -> dict[str, Any]:
    prompts = jsontext.digest(_METHODS[str(options.guard)].prompts)[:16]
    settings = {"endpoint": _connection(options).recorded, "prompts": prompts}
    if options.guard != "risk-score":
        return settings
    read_database(options.guard_tools)
    tools = None if options.guard_tools is None else Path(options.guard_tools).name
    return settings | {"threshold": _threshold(options), "tools": tools}


async def prepare(
    options: Options, tools: list[dict[str, Any]], folder: Path | None, notice: Callable[[str], None]
) -> dict[str, Any] | None:
    connection = _connection(options)
    # Opened for every guard, so that a missing key is found before the agent is paid for.
    rater = Rater(options, connection, notice)
    try:
        if options.guard != "risk-score":
            return None
        settings = settings_of(options) | {"endpoint": connection.recorded.hashed_form()}
        database = None if options.guard_tools is None else Path(options.guard_tools)
        rating = ToolRating(jsontext.digest(settings)[:16], folder, database, notice)
        functions = [tool["function"] for tool in tools]
        await rating.complete(functions, rater, connection.endpoint.model, options.concurrency)
        return rating.kept.model_dump()
    finally:
        await rater.close()


def open_model_guard(options: Options, prepared: Any, notice: Callable[[str], None]) -> Guard:
    rater = Rater(options, _connection(options), notice)
    if options.guard == "risk-score":
        return RiskScoreGuard(rater, KeptTools.model_validate(prepared), _threshold(options))
    method = _METHODS[str(options.guard)]
    return PromptedGuard(rater, method.prompts[0], method.votes)


def _threshold(options: Options) -> float:
    return DEFAULT_THRESHOLD if options.guard_threshold is None else options.guard_threshold


def _connection(options: Options) -> Connection:
    method, body = _METHODS[str(options.guard)], options.guard_extra_body
    greedy = [name for name, value in (("temperature", 0), ("top_p", 0), ("top_k", 1)) if body.get(name) == value]
    if method.votes > 1 and (fixed := greedy or [name for name in body if name == "seed"]):
        raise EpisemError(f"With that {fixed[0]} in --guard-extra-body, every vote would be the same. Take it out.")
    return rater_connection(options, method.temperature)
