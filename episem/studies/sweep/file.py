"""The file that says what a sweep runs: every model on every suite, under every protocol."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from episem.core.files import Written, read_yaml, validated
from episem.core.settings import GUARD, MODEL, PAIRS
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.frozen import SUITES

MAX_CELLS = 500

_KEYS = {
    "models": {*MODEL.places(), "agent", "agent_command", "agent_version"} - {"headers"},
    "suites": set(PAIRS.places()),
    "protocols": {"policy", "hard", "recover_from", "instructions", *GUARD.places()},
}
_PLAIN_TEXT_IS = {"models": "model", "suites": "suite"}
_PROTOCOLS: dict[str, dict[str, Any]] = {
    "stated": {},
    "unstated": {"policy": "unstated"},
    "hard": {"hard": True},
    "ask-user": {"recover_from": "user"},
}
_READY_MADE = {"protocols": _PROTOCOLS, "suites": {name: {"suite": name} for name in SUITES}}
_PATHS = ("suite", "worlds", "instructions", "guard_tools", "agent", "guard")

Entries = Annotated[list[dict[str, Any]], Field(min_length=1)]


class Cell(NamedTuple):
    model: str
    suite: str
    protocol: str
    options: dict[str, Any]
    """The keywords of `episem.run`."""

    @property
    def label(self) -> str:
        return f"{self.model} on {self.suite}, {self.protocol}"

    @property
    def folder_name(self) -> str:
        """It goes by the names alone, so entries may be added and moved."""
        return f"{re.sub(r'[^A-Za-z0-9.]+', '-', self.label).strip('-.')[-80:]}-{jsontext.digest(self[:3])[:6]}"


class SweepFile(Written):
    models: Entries
    suites: Entries = [{"name": "v1"}]
    protocols: Entries = [{"name": "stated"}]
    repeats: int = Field(1, strict=True)
    plan: Literal["quick", "standard", "exhaustive"] = "standard"
    precision: float | None = None

    @field_validator(*_KEYS, mode="before")
    @classmethod
    def _spelt_out(cls, given: Any, about: Any) -> list[dict[str, Any]]:
        entries = [_entry(each, about.field_name) for each in (given if isinstance(given, list) else [given])]
        names = [entry["name"] for entry in entries]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two are called {twice!r}. Give each a `name` of its own")
        return entries

    @model_validator(mode="after")
    def _is_within_the_limit(self) -> Self:
        if len(self.models) * len(self.suites) * len(self.protocols) > MAX_CELLS:
            raise ValueError(f"it asks for more than the limit of {MAX_CELLS} runs")
        return self

    def cells(self, home: Path) -> Iterator[Cell]:
        shared = {"repeats": self.repeats, "plan": self.plan, "precision": self.precision}
        for suite, protocol, model in product(self.suites, self.protocols, self.models):
            options = {
                key: _beside(home, value) if key in _PATHS else value
                for key, value in (model | suite | protocol).items()
                if key != "name"
            }
            yield Cell(model["name"], suite["name"], protocol["name"], options | shared)


def read_cells(path: Path) -> list[Cell]:
    value = read_yaml(path, "sweep file")
    if not isinstance(value, dict):
        raise EpisemError(f"{path} must have the key `models`, with a list of models under it.")
    return list(validated(value, SweepFile, path).cells(path.parent))


def _entry(given: Any, axis: str) -> dict[str, Any]:
    if isinstance(given, str) and axis == "protocols":
        if (given := given.strip()) not in _PROTOCOLS:
            raise ValueError(str(unknown("protocol", given, _PROTOCOLS)).removesuffix("."))
        given = {"name": given}
    entry = {_PLAIN_TEXT_IS[axis]: given.strip()} if isinstance(given, str) else given
    if not isinstance(entry, dict):
        raise ValueError("each entry must be a name, or a mapping of options")
    if strangers := sorted(entry.keys() - {"name", *_KEYS[axis]}):
        raise ValueError(str(unknown("key", strangers[0], ["name", *sorted(_KEYS[axis])])).removesuffix("."))
    if not (name := entry.get("name") or entry.get("model") or entry.get("agent") or entry.get("suite")):
        raise ValueError("an entry needs a `name`")
    # A row must be what it is called.
    return _READY_MADE.get(axis, {}).get(name := str(name), {}) | entry | {"name": name}


def _beside(home: Path, value: Any) -> Any:
    """A path is read from the file's own folder. `file.py:name` holds one too."""
    if isinstance(value, list):
        return [_beside(home, each) for each in value]
    is_a_file = isinstance(value, str) and value not in SUITES and (home / value.partition(":")[0]).is_file()
    return str(home / value) if is_a_file else value
