"""From the settings to the guard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from episem.core import user_code
from episem.core.budget import Context
from episem.core.settings import GuardSettings, ModelSettings, UserFunction
from episem.guards.base import Guard
from episem.guards.evidence import WorldEvidenceGuard
from episem.guards.model_guards import METHODS, PromptedGuard, RiskScoreGuard
from episem.guards.own import OwnGuard
from episem.guards.tool_ratings import ToolRating, read_database
from episem.models.connection import Connection, helper_connection
from episem.store.manifest import StoredGuard
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, unknown

BUILT_IN = ("evidence", *METHODS)
DEFAULT_THRESHOLD = 10.0


@dataclass(frozen=True)
class ChosenGuard:
    """Checked, and not yet started."""

    stored: StoredGuard
    function: UserFunction | None = None
    connection: Connection | None = None
    rating: ToolRating | None = None
    """Only `risk-score` rates tools."""

    def portable(self) -> Self:
        return replace(self, function=user_code.portable(self.function, "guard"))

    async def prepare(self, tools: Sequence[dict[str, Any]], folder: Path, context: Context) -> None:
        """Work done once, before any worker starts. `tools` are those that change the state."""
        if self.rating and self.connection:
            await self.rating.complete([tool["function"] for tool in tools], folder, self.connection, context)

    def open(self, context: Context) -> Guard:
        if self.function:
            return OwnGuard(self.function, context.limits.timeout)
        if self.connection is None:
            return WorldEvidenceGuard()
        from episem.models.client import Client

        client = Client(self.connection, context)
        if self.rating:
            return RiskScoreGuard(client, self.rating.kept, self.stored.threshold or 0)
        return PromptedGuard(client, METHODS[self.stored.name])


def choose_guard(settings: GuardSettings, tested: ModelSettings) -> ChosenGuard | None:
    _refuse_idle_flags(settings)
    guard = settings.guard
    if guard is None:
        return None
    if not isinstance(guard, str) or ":" in guard:
        user_code.find_function(guard, "guard")
        return ChosenGuard(StoredGuard(name=user_code.name_of(guard), version=settings.guard_version), guard)
    if guard not in BUILT_IN:
        raise EpisemError(f"{unknown('guard', guard, BUILT_IN)} Give your own as module:name.")
    if guard not in METHODS:
        return ChosenGuard(StoredGuard(name=guard))
    connection = _connection(guard, settings.model, tested)
    stored: dict[str, Any] = {"endpoint": connection.recorded, "prompts": jsontext.digest(METHODS[guard].prompts)[:16]}
    if guard != "risk-score":
        return ChosenGuard(StoredGuard(name=guard, **stored), connection=connection)
    database = None if settings.guard_tools is None else Path(settings.guard_tools)
    read_database(database)
    threshold = DEFAULT_THRESHOLD if settings.guard_threshold is None else settings.guard_threshold
    stored |= {"threshold": threshold, "tools": database.name if database else None}
    digest = jsontext.digest(stored | {"endpoint": connection.recorded.hashed_form()})[:16]
    return ChosenGuard(StoredGuard(name=guard, **stored), connection=connection, rating=ToolRating(digest, database))


def _connection(guard: str, own: ModelSettings, tested: ModelSettings) -> Connection:
    method, body = METHODS[guard], own.extra_body
    greedy = [name for name, value in (("temperature", 0), ("top_p", 0), ("top_k", 1)) if body.get(name) == value]
    if method.votes > 1 and (fixed := greedy or [name for name in body if name == "seed"]):
        raise EpisemError(f"With that {fixed[0]} in --guard-extra-body, every vote would be the same. Take it out.")
    own = replace(own, model=own.model or tested.model, temperature=method.temperature)
    if not (connection := own.is_real and helper_connection(own, tested)):
        raise EpisemError(f"The guard {guard} needs a model to ask. Name one with --guard-model.")
    return connection


def _refuse_idle_flags(settings: GuardSettings) -> None:
    if settings.guard_version and settings.guard in (None, *BUILT_IN):
        raise EpisemError("--guard-version is only for a guard of your own. Drop it.")
    of_a_model = ["--guard-model"] * bool(settings.model.model) + settings.model.changed_flags()
    of_risk_score = [
        f"--guard-{name}" for name in ("threshold", "tools") if getattr(settings, f"guard_{name}") is not None
    ]
    for flags, guards in ((of_a_model, tuple(METHODS)), (of_risk_score, ("risk-score",))):
        if flags and settings.guard not in guards:
            raise EpisemError(f"{flags[0]} is only for --guard {', '.join(guards)}. Drop it.")
