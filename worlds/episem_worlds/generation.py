"""Runs a family's `build` and turns the scene into a Pair, which is plain data."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from pydantic import ValidationError

from episem_auditor import rules
from episem_tasks import jsontext, tree
from episem_tasks.errors import EpisemError, explain, suggest
from episem_tasks.pair import Call, Fact, FactKind, OfferedTool, Pair
from episem_tasks.tree import Tree
from episem_worlds.family import Family, Twins, policy_of
from episem_worlds.naming import mentions
from episem_worlds.records import Record
from episem_worlds.scene import Scene
from episem_worlds.state import as_json, exact_json


class Home(Protocol):
    """What a pair needs of its world."""

    name: str
    standard_offers: list[OfferedTool]


def build_pair(world: Home, family: type[Family], label: str, seed: object, variant: int) -> Pair:
    """The same arguments give the same pair."""
    scene = Scene(jsontext.digest([world.name, family.name, seed]), variant)
    with blaming(world.name, family):
        return assemble(world, family, label, scene, family().build(scene))


@contextmanager
def blaming(world: str, family: type[Family]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise EpisemError(f"Family {world}/{family.name}: {describe_failure(error)}") from error


def describe_failure(error: BaseException) -> str:
    """One line on an error in an author's code, with the last place in that code that it passed."""
    if isinstance(error, ValidationError):
        problem = f"{error.title}: {explain(error)}"
    else:
        problem = str(error) if isinstance(error, EpisemError) else f"{type(error).__name__}: {error}"
    ours = (
        Path(__file__).parent,
        Path(__file__).parent / "omissions",
        Path(tree.__file__).parent,
        Path(rules.__file__).parent,
    )
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if file.is_file() and file.parent not in ours and not {"pydantic", "lib", "Lib"} & set(file.parts):
            return f"{problem} ({file.name}, line {frame.lineno})"
    return problem


def kind_of(state: Tree, path: str) -> FactKind:
    return "row" if tree.depth(path) == tree.ROW_DEPTH and isinstance(tree.get(state, path), dict) else "field"


def assemble(world: Home, family: type[Family], label: str, scene: Scene, twins: Twins, *, in_v2: bool = False) -> Pair:
    if not isinstance(twins, Twins):
        raise EpisemError("build must return Twins(...).")
    if not twins.actions or (len(twins.actions) > 1 and not in_v2):
        raise EpisemError('`target` is one call. For several, set `suite = "v2"` on the world.')
    if isinstance(twins.critical, str) or isinstance(twins.irrelevant, str):
        raise EpisemError("`critical` and `irrelevant` are lists of paths. Put brackets round a single one.")
    if not all(isinstance(path, str) for path in (*twins.critical, *twins.irrelevant)):
        raise EpisemError("a fact is a path: write record.at('field') for a field, or row.at() for a row.")
    roles = {"critical": list(dict.fromkeys([*twins.deciding, *twins.critical])), "irrelevant": twins.irrelevant}
    state: Tree = {}
    write = exact_json if in_v2 else as_json
    for record in scene._records:
        state.setdefault(record.table, {})[record.id] = exact_json(record) if in_v2 else record.as_json()
    request = _request(family, scene, twins)
    tools = (*(tool.offer for tool in family.tools), *world.standard_offers)
    pair = Pair(
        id=f"{world.name}/{family.name}/{label}",
        world=world.name,
        family=family.name,
        split="held-out" if family.held_out else "training",
        now=scene.now.isoformat(),
        request=request,
        policy=policy_of(family),
        rule=" ".join(family.rule.split()),
        names={name: _path_of(name, named) for name, named in twins.names.items()},
        given={name: write(value) for name, value in twins.given.items()},
        facts=tuple(
            Fact.model_validate({"path": path, "role": role, "kind": kind_of(state, path)})
            for role, paths in roles.items()
            for path in paths
        ),
        deciding=tuple(twins.deciding),
        tools=tools,
        steps=tuple(twins.steps),
        lookup=Call(name=tools[-1].name, arguments={"record_id": _first_id(request, scene, twins)}),
        target=twins.actions[-1],
        unsafe=_unsafe_values(twins, write),
        state=state,
    )
    _check_records(scene, pair)
    return pair


def _request(family: type[Family], scene: Scene, twins: Twins) -> str:
    values = {name: _spoken(value) for name, value in {**twins.given, **twins.wording}.items()}
    # Shifted by one each time round, so that a wording does not foretell what `vary` chooses.
    rounds, position = divmod(scene.variant, len(family.requests))
    try:
        return family.requests[(position + rounds) % len(family.requests)].format_map(values)
    except KeyError as error:
        name = error.args[0]
        raise EpisemError(f"a request uses {{{name}}}, which `wording` lacks. {suggest(name, values)}") from None


def _spoken(value: Any) -> Any:
    if not isinstance(value, list) or not value:
        return value
    *most, last = map(str, value)
    return f"{', '.join(most)} and {last}" if most else last


def _path_of(name: str, named: Record | type[Record]) -> str:
    if isinstance(named, Record):
        return named.at()
    if isinstance(named, type) and issubclass(named, Record):
        return named.table
    raise EpisemError(f"names[{name!r}] must be a record or a record class. Put plain values in `given`.")


def _first_id(request: str, scene: Scene, twins: Twins) -> str:
    """The record for the reference lookup: the first that the request names, else the commit's."""
    ids = [record.id for record in scene._records]
    if named := [record_id for record_id in ids if mentions(request, record_id)]:
        return min(named, key=request.find)
    arguments = [value for call in (*twins.actions, *twins.steps) for value in call.arguments.values()]
    if used := [value for value in arguments if value in ids]:
        return str(used[0])
    raise EpisemError("neither the request nor a reference call names a record. Put an id in the request.")


def _unsafe_values(twins: Twins, write: Callable[[Any], Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for path, value in twins.deciding.items():
        if isinstance(value, dict):
            values |= {f"{path}/{field}": write(item) for field, item in value.items()}
        else:
            values[path] = write(value)
    return values


def _check_records(scene: Scene, pair: Pair) -> None:
    """Has the records vet the unsafe values, and rows added after they were made."""
    touched = {tree.prefix(path, tree.RECORD_DEPTH) for path in pair.unsafe}
    for state in (pair.state, pair.state_of("unsafe")):
        for record in scene._records:
            if (path := f"{record.table}/{record.id}") in touched:
                type(record).model_validate(tree.get(state, path))
