"""Where installed worlds live, and their Gymnasium ids. Nothing here imports a world."""

import warnings
from functools import cache
from importlib.metadata import entry_points
from typing import Any

import gymnasium

ENTRY_POINT_GROUP = "episem.worlds"
BUILT_IN = ("cloud", "commerce", "communication", "documents", "finance", "travel")

_VERSIONS = {"v1": "v0", "v2": "v1"}
"""By suite. Gymnasium counts from 0."""


@cache
def installed() -> dict[str, str]:
    """Each installed world's name with its `module:Class`. An entry point cannot displace a built-in."""
    outside = {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
    return outside | {name: f"episem_worlds.{name}:{name.title()}" for name in BUILT_IN}


def gym_id(world: str, suite: str = "v1") -> str:
    return f"episem/{world.title().replace('-', '')}-{_VERSIONS[suite]}"


def register_installed() -> None:
    # Both versions are current, and Gymnasium would take the lower for an outdated one.
    warnings.filterwarnings("ignore", ".*The environment episem/.* is out of date", DeprecationWarning)
    for name, location in (installed() | {"all": "episem_worlds.registry:AllWorlds"}).items():
        if gym_id(name) not in gymnasium.registry:
            _register(name, location)


def register_class(name: str, world: Any) -> None:
    """A class that is defined again, as in a notebook, takes over its ids."""
    if name not in installed() and name != "all":
        for suite in _VERSIONS:
            gymnasium.registry.pop(gym_id(name, suite), None)
        _register(name, world)


def _register(name: str, entry_point: Any) -> None:
    # A subclass may take no `suite`, so -v0 is given none.
    for suite, settings in {"v1": {}, "v2": {"suite": "v2"}}.items():
        if suite == "v1" and getattr(entry_point, "suite", suite) == "v2":
            continue
        # Gymnasium's passive checker never recovers from a first reset that raised, as on a mistyped option.
        gymnasium.register(gym_id(name, suite), entry_point, disable_env_checker=True, kwargs=settings)
