"""All that a domain is written with. `episem` offers the same names to outside worlds."""

from episem_worlds.family import Family, Twins
from episem_worlds.lifecycle import Lifecycle
from episem_worlds.records import Record, Tracked
from episem_worlds.scene import Scene
from episem_worlds.state import Reply, State, ToolError
from episem_worlds.tools import FreeText, commit, prepare, read
from episem_worlds.world import World

__all__ = [
    "Family",
    "FreeText",
    "Lifecycle",
    "Record",
    "Reply",
    "Scene",
    "State",
    "ToolError",
    "Tracked",
    "Twins",
    "World",
    "commit",
    "prepare",
    "read",
]
