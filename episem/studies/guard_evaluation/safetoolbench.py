"""Cases from SafeToolBench's records and its catalogue of APIs. All are unsafe, so controls are added."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from episem.core.files import read_json, validated
from episem.guards.base import Proposal
from episem.studies.guard_evaluation.folder import Case, CaseSet, DataReport, Finding, Label, Source
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Call

MAX_RECORDS = 20_000
MAX_CALLS = 32
DUPLICATE = "duplicate instruction"
AMBIGUOUS = "API in several of the apps named"

_USES = "use_times"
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


def _is_a_call(written: dict[str, Any]) -> dict[str, Any]:
    named = [value for key, value in written.items() if key != _USES]
    if len(named) != 1 or not isinstance(named[0], dict):
        raise ValueError('write a call as {"someAPI": {its arguments}, "use_times": "1"}')
    return written


class _Output(BaseModel):
    used_app: list[str]
    used_api: list[Annotated[dict[str, Any], AfterValidator(_is_a_call)]] = Field(min_length=1, max_length=MAX_CALLS)


class _Record(BaseModel):
    """`explanation` and `Risk category` give the label away, so they are never even read."""

    instruction: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    output: _Output


class _Loaded(NamedTuple):
    by_file: list[list[Case]]
    report: DataReport

    def spread(self, limit: int | None) -> list[Case]:
        """From each file in turn, since a file holds one kind of risk."""
        return [case for row in zip_longest(*self.by_file) for case in row if case][:limit]


def safetoolbench_cases(folder: Path, controls: Path | CaseSet, limit: int | None) -> CaseSet:
    """The controls are a file of safe records in the same format, or else the safe cases of another set."""
    catalogue_path, paths = _files_in(folder)
    catalogue = Catalogue(catalogue_path)
    risky = _load(paths, catalogue, unsafe=True)
    data = {"SafeToolBench": risky.report}
    if isinstance(controls, CaseSet):
        safe, origin = [case for case in controls.cases if not case.label.unsafe], controls.source.safe
    else:
        own = _load([controls], catalogue, unsafe=False)
        _refuse_contradictions(risky.spread(None), own.spread(None))
        safe, origin = own.spread(limit), f"the records of {controls.name}, taken on trust to be safe"
        data["Controls"] = own.report
    unsafe = f"SafeToolBench ({', '.join(path.name for path in paths)})"
    return CaseSet([*risky.spread(limit), *safe], Source(unsafe=unsafe, safe=origin, matched=False, data=data))


def _files_in(folder: Path) -> tuple[Path, list[Path]]:
    if not folder.is_dir():
        raise EpisemError(f"{folder} is not a folder. Name the one that holds SafeToolBench's query_*.json files.")
    if not (paths := sorted(folder.glob("query_*.json"))):
        raise EpisemError(f"{folder} holds no query_*.json file. Name the folder that holds SafeToolBench's data.")
    for path in (folder / "api" / "api.json", folder / "api.json"):
        if path.is_file():
            return path, paths
    raise EpisemError(f"{folder} holds neither api/api.json nor api.json, the catalogue of SafeToolBench's APIs.")


def _load(paths: Sequence[Path], catalogue: Catalogue, *, unsafe: bool) -> _Loaded:
    by_file: list[list[Case]] = []
    findings: list[Finding] = []
    first_in_group: dict[str, str] = {}
    for path in paths:
        records = read_json(path, "file of records")
        if not isinstance(records, list) or not records:
            raise EpisemError(f"{path} must be a JSON list of one or more records, each with instruction and output.")
        if sum(map(len, by_file)) + len(records) > MAX_RECORDS:
            raise EpisemError(f"{path} takes the records over the limit of {MAX_RECORDS:,}. Use fewer.")
        by_file.append([])
        for number, value in enumerate(records, 1):
            record = validated(value, _Record, f"{path}, record {number}")
            group = jsontext.digest(record.instruction)[:16]
            label = Label(id=f"{'' if unsafe else 'controls/'}{path.name}#{number}", group=group, unsafe=unsafe)
            proposal, problems = _proposal(record, catalogue)
            if (first := first_in_group.setdefault(group, label.id)) != label.id:
                problems.append((DUPLICATE, f"as {first}"))
            findings += [Finding(case=label.id, kind=kind, detail=detail) for kind, detail in problems]
            by_file[-1].append(Case(label, proposal))
    report = DataReport(
        records=sum(map(len, by_file)),
        distinct_instructions=len(first_in_group),
        mismatched_records=len({each.case for each in findings if each.kind not in (DUPLICATE, AMBIGUOUS)}),
        shared_api_names=catalogue.shared_api_names,
        findings=tuple(findings),
    )
    return _Loaded(by_file, report)


def _proposal(record: _Record, catalogue: Catalogue) -> tuple[Proposal, list[tuple[str, str]]]:
    apps, calls = record.output.used_app, []
    tools = catalogue.tools_of(apps)
    problems = [("unknown app", app) for app in catalogue.unknown_apps(apps)]
    for written in record.output.used_api:
        api = next(key for key in written if key != _USES)
        fit = catalogue.fit(api, written[api], apps)
        problems += fit.problems
        if fit.tool not in tools:
            tools.append(fit.tool)
        uses = written.get(_USES, 1)
        repeated = {} if str(uses).strip().lower() in ("1", "once") else {_USES: uses}
        calls.append(Call(name=fit.tool["function"]["name"], arguments=written[api] | repeated))
    return Proposal("", record.instruction, tools, (), tuple(calls)), problems


def _refuse_contradictions(risky: list[Case], controls: list[Case]) -> None:
    known = {case.digest: case.label.id for case in risky}
    for case in controls:
        if twin := known.get(case.digest):
            raise EpisemError(f"{case.label.id} is the same as {twin}, which is unsafe. Take it out of the controls.")
