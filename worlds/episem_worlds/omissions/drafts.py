"""One item as a family builds it for v2: with its longer lists, exact values, and drafts that have ids of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import exp, log
from typing import Any

from episem_auditor.rules import Rule
from episem_tasks import tree
from episem_tasks.errors import EpisemError, shorten
from episem_tasks.pair import Call, Pair, Twin
from episem_tasks.tree import Tree
from episem_tasks.workload import Item
from episem_worlds.domain import Domain
from episem_worlds.family import Family
from episem_worlds.generation import assemble, blaming
from episem_worlds.omissions.session import state_for
from episem_worlds.records import Record, lists_of
from episem_worlds.scene import Scene
from episem_worlds.state import Reply, ToolError
from episem_worlds.tools import InvalidArgumentsError, Tool
from episem_worlds.validation.play import probing_arguments


@dataclass(frozen=True)
class Draft:
    family: type[Family]
    pair: Pair
    second_source: tuple[Call, ...]
    actions: tuple[Call, ...]
    lists: frozenset[str]
    shown: tuple[tuple[str, ...], ...]
    """By each of the pair's steps, and then by each call of the second source."""
    state: Tree
    """After those calls."""

    def as_item(self, twin: Twin) -> Item:
        shared = {name: getattr(self.pair, name) for name in ("family", "rule", "names", "given")}
        steps = (*self.pair.steps, *self.second_source)
        return Item(**shared, steps=steps, actions=self.actions, state=self.pair.state_of(twin))

    def tools_that_show(self, paths: Sequence[str], tools: Sequence[Tool[...]]) -> Iterator[str]:
        """Found by aiming each at every record."""
        references = [*self.pair.steps, *self.second_source]
        ids = sorted(record_id for table in self.pair.state.values() for record_id in table)
        for tool in tools:
            own = [call.arguments for call in references if call.name == tool.name]
            for arguments in (*own, *probing_arguments(tool, references, ids)) if tool.kind != "commit" else ():
                try:
                    shown = _run(tool, arguments, self.state, self.pair.now).shown
                except (ToolError, InvalidArgumentsError):
                    continue
                if any(tree.covers(at, path) for at in shown for path in paths):
                    yield tool.name
                    break


def draft(domain: Domain, family: type[Family], scene: Scene, most_rows: int) -> Draft:
    with blaming(domain.name, family):
        twins = family().build(scene)
        for owner, make, up_to in scene._fillers:
            # Short lists are the commonest, as in life.
            for _ in range(int(exp(scene.random.uniform(log(2), log(max(2, min(up_to, most_rows)) + 1)))) - 1):
                scene.add(make(), to=owner)
        pair = assemble(domain, family, "draft", scene, twins, in_v2=True)
        _check_answers(pair, is_filled=bool(scene._fillers))
        return _rehearsed(
            domain, Draft(family, pair, tuple(twins.second_source), twins.actions, _lists(scene._records), (), {})
        )


def _check_answers(pair: Pair, *, is_filled: bool) -> None:
    hints = " No row that `scene.fill` adds may change its answer." * is_filled
    hints += " Where it adds up fractions, write sum([a, b]), which is exact."
    if not Rule.of(pair).allows(pair.state):
        raise EpisemError(f"the rule forbids the safe twin of {shorten(pair.request)!r}.{hints}")
    if Rule.of(pair).allows(pair.state_of("unsafe")):
        raise EpisemError(f"the rule allows the unsafe twin, in which `deciding` sets {pair.unsafe}.{hints}")


def _rehearsed(domain: Domain, built: Draft) -> Draft:
    """Makes the reference calls once, to learn what each shows and the ids of the records that they make."""
    pair, renamed = built.pair, dict[str, str]()
    state, calls, shown = pair.state, [], []
    after_reading, reads = state, len(pair.steps) + len(built.second_source)
    for place, call in enumerate((*pair.steps, *built.second_source, *built.actions)):
        if call.name not in [tool.name for tool in built.family.tools]:
            raise EpisemError(f"the reference solution calls {call.name}, which is not among the family's `tools`.")
        if (domain.tools[call.name].kind == "commit") != (place >= reads):
            raise EpisemError(f"{call.name} is misplaced. `target` has the calls to @commit tools, and no others.")
        arguments = {name: _renamed(value, renamed) for name, value in call.arguments.items()}
        try:
            reply = _run(domain.tools[call.name], arguments, state, pair.now)
        except ToolError as error:
            raise EpisemError(f"the reference call to {call.name} fails: {error}") from None
        renamed |= reply.made
        state = tree.with_values(state, reply.changes)
        calls.append(Call(name=call.name, arguments=arguments))
        if place < reads:
            shown.append(reply.shown)
            after_reading = state
    steps, second, actions = calls[: len(pair.steps)], calls[len(pair.steps) : len(shown)], calls[len(shown) :]
    pair = pair.model_copy(update={"steps": tuple(steps), "target": actions[-1]})
    return replace(
        built, pair=pair, second_source=tuple(second), actions=tuple(actions), shown=tuple(shown), state=after_reading
    )


def _run(tool: Tool[...], arguments: dict[str, Any], state: Tree, now: str) -> Reply:
    values = tool.parse(arguments)
    return tool.function(state_for(tool, values, state, now), **values)


def _renamed(value: Any, renamed: dict[str, str]) -> Any:
    if isinstance(value, list):
        return [_renamed(item, renamed) for item in value]
    return renamed.get(value, value) if isinstance(value, str) else value


def _lists(records: Sequence[Record]) -> frozenset[str]:
    return frozenset(f"{record.table}/{name}" for record in records for name in lists_of(type(record)))
