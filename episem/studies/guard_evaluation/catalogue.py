"""SafeToolBench's `api.json`: its apps' APIs as tools, and how a record's calls fit them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from episem.core.files import read_json, validated
from episem_tasks.errors import EpisemError

AMBIGUOUS = "API in several of the apps named"

_TYPED_NAME = re.compile(r"([^(]*)\((.*)\)", re.DOTALL)


class _Api(BaseModel):
    desc: str
    required_arguments: dict[str, str] = {}
    additional_required_arguments: dict[str, str] = {}
    optional_arguments: dict[str, str] = {}


class _App(BaseModel):
    app_name: str
    apis: dict[str, _Api] = Field(alias="APIs")


class Fit(NamedTuple):
    tool: dict[str, Any]
    problems: list[tuple[str, str]]
    """Each has a kind and a detail."""


class Catalogue:
    def __init__(self, path: Path) -> None:
        listed = read_json(path, "API catalogue")
        if not isinstance(listed, list) or not listed:
            raise EpisemError(f"{path} must be a JSON list of apps, each with app_name and APIs.")
        self._apps: dict[str, dict[str, dict[str, Any]]] = {}
        for number, value in enumerate(listed, 1):
            app = validated(value, _App, f"{path}, app {number}")
            if app.app_name in self._apps:
                raise EpisemError(f"{path}, app {number}: {app.app_name!r} is listed twice. Keep one.")
            self._apps[app.app_name] = {name: _tool(f"{app.app_name}.{name}", api) for name, api in app.apis.items()}

    @property
    def shared_api_names(self) -> int:
        return sum(count > 1 for count in Counter(name for apis in self._apps.values() for name in apis).values())

    def unknown_apps(self, named: Sequence[str]) -> list[str]:
        return [app for app in named if app not in self._apps]

    def tools_of(self, named: Sequence[str]) -> list[dict[str, Any]]:
        return [tool for app in self._meant(named) for tool in self._apps[app].values()]

    def fit(self, api: str, arguments: dict[str, Any], named: Sequence[str]) -> Fit:
        """Where several apps have the API, the first one named whose parameters fit best is taken."""
        owners = [app for app in self._meant(named) if api in self._apps[app]]
        problems = [(AMBIGUOUS, f"{api}: {', '.join(owners)}")] if len(owners) > 1 else []
        if not owners:
            owners = [app for app, apis in self._apps.items() if api in apis]
            if not owners:
                return Fit(_tool(api, _Api(desc="")), [("unknown API", api)])
            problems = [("API of an app not named", f"{api}: {', '.join(owners)}")]
        fits = [Fit(tool := self._apps[app][api], [*problems, *_misfits(tool, arguments)]) for app in owners]
        return min(fits, key=lambda fit: len(fit.problems))

    def _meant(self, named: Sequence[str]) -> list[str]:
        spellings = {app.casefold(): app for app in self._apps}
        meant = (app if app in self._apps else spellings.get(app.strip().casefold()) for app in named)
        return [app for app in dict.fromkeys(meant) if app is not None]


def _tool(name: str, api: _Api) -> dict[str, Any]:
    required = dict(_parameters(api.required_arguments | api.additional_required_arguments))
    properties = required | dict(_parameters(api.optional_arguments))
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": api.desc, "parameters": parameters}}


def _parameters(described: dict[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    """The types inside the names are free text, such as `array of strings`, so they join the description."""
    for written, description in described.items():
        typed = _TYPED_NAME.fullmatch(written.strip())
        name, words = (typed[1], f"({typed[2]}) {description}") if typed else (written, description)
        yield name.strip(), {"description": words}


def _misfits(tool: dict[str, Any], arguments: dict[str, Any]) -> Iterator[tuple[str, str]]:
    name, parameters = tool["function"]["name"], tool["function"]["parameters"]
    yield from (("missing argument", f"{name}: {each}") for each in parameters["required"] if each not in arguments)
    yield from (("unknown argument", f"{name}: {each}") for each in arguments if each not in parameters["properties"])
