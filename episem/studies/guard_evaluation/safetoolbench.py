"""Cases from a SafeToolBench folder, as it was released. All of its records are unsafe, so controls are added."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from episem.core.files import read_json, validated
from episem.guards.base import Proposal
from episem.studies.guard_evaluation.cases import Case, CaseSet, DataReport, Finding, Label, Source
from episem.studies.guard_evaluation.catalogue import AMBIGUOUS, Catalogue
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Call

MAX_RECORDS = 20_000
MAX_CALLS = 32
DUPLICATE = "duplicate instruction"

_USES = "use_times"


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
