"""Finds worlds by name or in a file that the user names. A suite's contents never lead here to a file."""

import importlib.util
import pkgutil
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, unknown
from episem_worlds.domain import Domain
from episem_worlds.generation import describe_failure
from episem_worlds.gym_ids import BUILT_IN, installed
from episem_worlds.world import World, domain_of

WorldSource = str | Path | type[World]


class AllWorlds(World):
    """Several installed worlds as one environment: by default, the built-in ones."""

    def __init__(self, *, worlds: Collection[str] | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        worlds = BUILT_IN if worlds is None else worlds
        if not isinstance(worlds, list | tuple | set | frozenset) or not worlds:
            raise EpisemError('Give `worlds` as a list of one or more names, such as ["finance", "travel"].')
        if strangers := [name for name in worlds if not isinstance(name, str) or name not in installed()]:
            raise unknown("world", str(strangers[0]), installed())
        # Sorted, so that a seed gives the same episode however the names were ordered.
        self._worlds = [installed_world(name) for name in sorted(set(worlds))]

    def _domains(self) -> list[Domain]:
        return [domain_of(world) for world in self._worlds]


def find_worlds(source: WorldSource) -> list[type[World]]:
    """A name gives one world. A path to a Python file gives each that the file defines."""
    if isinstance(source, type) and issubclass(source, World):
        worlds = [source]
    elif isinstance(source, Path) or str(source).endswith(".py"):
        worlds = _worlds_in(Path(str(source)))
    else:
        return [installed_world(str(source))]
    for world in worlds:
        if world.name in BUILT_IN and world is not installed_world(world.name):
            raise EpisemError(f"A built-in world is already called {world.name!r}. Give yours another `name`.")
    return worlds


def installed_world(name: str) -> type[World]:
    if name not in installed():
        raise EpisemError(f"{unknown('world', name, installed())} For your own, give --world path/to/file.py.")
    try:
        world = pkgutil.resolve_name(installed()[name])
    except Exception as error:
        raise EpisemError(f"Cannot load the world {name!r}: {describe_failure(error)}") from error
    if not (isinstance(world, type) and issubclass(world, World) and world.name == name):
        raise EpisemError(f"The entry point {name!r} must point to a World whose name is {name!r}.")
    return world


def load_file(path: Path) -> ModuleType:
    # A name of its own, so that a file called `json.py` displaces nothing.
    name = f"episem_user_file_{jsontext.digest(str(path.resolve()))[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None:
        raise EpisemError(f"There is no Python file {path}. Check the path.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Last, so that it can import its neighbours and none of them stands in for an installed module.
    if str(path.resolve().parent) not in sys.path:
        sys.path.append(str(path.resolve().parent))
    try:
        # Compiled afresh: cached bytecode misses an edit made within the same second.
        exec(compile(path.read_bytes(), path.resolve(), "exec"), module.__dict__)
    except Exception as error:
        raise EpisemError(f"Cannot load {path}: {describe_failure(error)}") from error
    return module


def _worlds_in(path: Path) -> list[type[World]]:
    if not path.is_file():
        raise EpisemError(f"There is no Python file {path}. Check the path, or start one with `episem new-world`.")
    module = load_file(path)
    name = module.__name__
    defined = [value for value in vars(module).values() if isinstance(value, type) and value.__module__ == name]
    worlds = [value for value in defined if issubclass(value, World)]
    if not worlds:
        raise EpisemError(f"{path} defines no world. Subclass episem.World in it.")
    return list(dict.fromkeys(world for world in worlds if world.families)) or worlds


def named_worlds(sources: Sequence[WorldSource]) -> dict[str, type[World]]:
    named: dict[str, type[World]] = {}
    for source in dict.fromkeys(sources):
        for world in find_worlds(source):
            if named.setdefault(world.name, world) is not world:
                raise EpisemError(f"Two of the worlds given are called {world.name!r}. Rename or drop one.")
    return named
