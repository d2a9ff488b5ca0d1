"""From a guard's name and options to the guard."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from episem.core import user_code
from episem.core.settings import Options
from episem.guards.base import Guard
from episem.guards.evidence import WorldEvidenceGuard
from episem.guards.own import OwnGuard
from episem.models.endpoint import Endpoint
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.pair import Frozen

MODEL_GUARDS = ("risk-score", "plain-prompt", "step-by-step", "majority")
BUILT_IN = ("evidence", *MODEL_GUARDS)

_TAKEN_BY = {
    **dict.fromkeys(("model", "base_url", "api_key_env", "max_tokens", "extra_body"), MODEL_GUARDS),
    **dict.fromkeys(("threshold", "tools"), ("risk-score",)),
}


class GuardSettings(Frozen):
    """What can change a guard's decisions. It is stored with the run, so none of it is a secret."""

    name: str
    version: str | None = None
    """The user's word for which guard of their own this is."""
    endpoint: Endpoint | None = None
    """The model that it asks."""
    prompts: str | None = None
    """A digest of what it asks."""
    threshold: float | None = None
    tools: str | None = None
    """The tool database's file name. The ratings that were used are in the run's folder."""


def guard_settings(options: Options) -> GuardSettings | None:
    """Checks the guard's options before anything is written or sent."""
    _refuse_idle_options(options)
    if options.guard is None:
        return None
    if options.guard in MODEL_GUARDS:
        from episem.guards import model_guards

        return GuardSettings(name=str(options.guard), **model_guards.settings_of(options))
    if isinstance(options.guard, str) and ":" not in options.guard:
        if options.guard not in BUILT_IN:
            raise EpisemError(f"{unknown('guard', options.guard, BUILT_IN)} Give your own as module:name.")
        return GuardSettings(name=options.guard)
    user_code.find_function(options.guard, "guard")
    return GuardSettings(name=user_code.name_of(options.guard), version=options.guard_version)


async def prepare_guard(
    options: Options, tools: list[dict[str, Any]], folder: Path | None, notice: Callable[[str], None]
) -> Any:
    """Work done once for a run, before its workers start. `tools` are those that change the state.

    The result is plain data, which `open_guard` is given.
    """
    if options.guard not in MODEL_GUARDS:
        return None
    from episem.guards import model_guards

    return await model_guards.prepare(options, tools, folder, notice)


def open_guard(options: Options, prepared: Any, notice: Callable[[str], None]) -> Guard | None:
    if options.guard is None:
        return None
    if options.guard in MODEL_GUARDS:
        from episem.guards import model_guards

        return model_guards.open_model_guard(options, prepared, notice)
    return WorldEvidenceGuard() if options.guard == "evidence" else OwnGuard(options.guard, options.timeout)


def _refuse_idle_options(options: Options) -> None:
    if options.guard_version and options.guard in (None, *BUILT_IN):
        raise EpisemError("--guard-version is only for a guard of your own. Drop it.")
    for name, guards in _TAKEN_BY.items():
        if getattr(options, f"guard_{name}") not in (None, {}) and options.guard not in guards:
            raise EpisemError(f"--guard-{name.replace('_', '-')} is only for --guard {', '.join(guards)}. Drop it.")
