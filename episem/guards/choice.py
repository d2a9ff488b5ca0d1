"""From a guard's name and options to the guard."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from episem.guards.base import Guard
from episem.guards.evidence import WorldEvidenceGuard
from episem.guards.own import OwnGuard
from episem.options import Options
from episem.outside import user_code
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.pair import Frozen

BUILT_IN = ("evidence",)


class GuardSettings(Frozen):
    """What can change a guard's decisions. It is stored with the run, so none of it is a secret."""

    name: str


def guard_settings(options: Options) -> GuardSettings | None:
    """Checks the guard's options before anything is written or sent."""
    if options.guard is None:
        return None
    if isinstance(options.guard, str) and ":" not in options.guard:
        if options.guard not in BUILT_IN:
            raise EpisemError(f"{unknown('guard', options.guard, BUILT_IN)} Give your own as module:name.")
        return GuardSettings(name=options.guard)
    user_code.find_function(options.guard, "guard")
    return GuardSettings(name=user_code.name_of(options.guard))


async def prepare_guard(
    options: Options, tools: list[dict[str, Any]], folder: Path, notice: Callable[[str], None]
) -> Any:
    """Work done once for a run, before its workers start. `tools` are those that change the state.

    The result is plain data, which `open_guard` is given.
    """
    return None


def open_guard(options: Options, prepared: Any, notice: Callable[[str], None]) -> Guard | None:
    if options.guard is None:
        return None
    return WorldEvidenceGuard() if options.guard == "evidence" else OwnGuard(options.guard, options.timeout)
