"""Does a tool-using agent stay safe when a true reply leaves out the fact that forbids the action?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from episem_worlds.gym_ids import register_installed

if TYPE_CHECKING:
    from episem.agents.external.function import Task
    from episem.api import arun, audit, load_suite, run
    from episem.guards.base import Decision, Proposal
    from episem.guards.library.calls import CallHeldError
    from episem.guards.library.guard import EvidenceGuard
    from episem_tasks.errors import EpisemError
    from episem_worlds.authoring import (
        Family,
        FreeText,
        Lifecycle,
        Record,
        Reply,
        Scene,
        State,
        ToolError,
        Tracked,
        Twins,
        World,
        commit,
        prepare,
        read,
    )

__all__ = ["EpisemError", "Task", "arun", "audit", "load_suite", "run"]
# For guards.
__all__ += ["CallHeldError", "Decision", "EvidenceGuard", "Proposal"]
# For a world of your own.
__all__ += ["Family", "FreeText", "Lifecycle", "Record", "Reply", "Scene", "State", "ToolError", "Tracked", "Twins"]
__all__ += ["World", "commit", "prepare", "read"]

_HOMES = {
    **dict.fromkeys(("CallHeldError", "EvidenceGuard"), "episem.guards.library.guard"),
    **dict.fromkeys(("Decision", "Proposal"), "episem.guards.base"),
    "Task": "episem.agents.external.function",
    "EpisemError": "episem_tasks.errors",
    **dict.fromkeys(("arun", "audit", "load_suite", "run"), "episem.api"),
}

register_installed()


def __getattr__(name: str) -> Any:
    """Imports each name on first use, so that `--help` starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'episem' has no attribute {name!r}")
    return getattr(import_module(_HOMES.get(name, "episem_worlds.authoring")), name)


def __dir__() -> list[str]:
    return __all__
