"""Where installed worlds live, and their Gymnasium ids. Nothing here imports a world."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any

import gymnasium

ENTRY_POINT_GROUP = "episem.worlds"
BUILT_IN = ("cloud", "commerce", "communication", "documents", "finance", "travel")


@cache
def installed() -> dict[str, str]:
    """Each installed world's name with its `module:Class`. An entry point cannot displace a built-in."""
    outside = {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
    return outside | {name: f"episem_worlds.{name}:{name.title()}" for name in BUILT_IN}


def gym_id(world: str) -> str:
    return f"episem/{world.title().replace('-', '')}-v0"


def register_installed() -> None:
    for name, location in (installed() | {"all": "episem_worlds.registry:AllWorlds"}).items():
        if gym_id(name) not in gymnasium.registry:
            _register(name, location)


def register_class(name: str, world: Any) -> None:
    """A class that is defined again, as in a notebook, takes over its id."""
    if name not in installed() and name != "all":
        gymnasium.registry.pop(gym_id(name), None)
        _register(name, world)


def _register(name: str, entry_point: Any) -> None:
    # Gymnasium's passive checker never recovers from a first reset that raised, as on a mistyped option.
    gymnasium.register(gym_id(name), entry_point, disable_env_checker=True)
