"""Checks of the rule against the facts, under every mask."""

from collections.abc import Iterator

from episem_auditor.plans import critical_masks
from episem_auditor.rules import Evidence, Rule
from episem_tasks import tree
from episem_tasks.episode import Mask
from episem_tasks.pair import TWINS, Pair, Twin
from episem_worlds.domain import Domain

_Table = dict[tuple[Twin, Mask], Evidence]


def answers(pair: Pair) -> Iterator[str]:
    rule = Rule.of(pair)
    deciding = ", ".join(map(repr, pair.deciding))
    safe, unsafe = rule.allows(pair.state), rule.allows(pair.state_of("unsafe"))
    if safe == unsafe:
        yield (
            f"the rule {'allows' if safe else 'forbids'} both twins. Choose values of {deciding} on either "
            "side of it: the scene's must be allowed, and the one in `deciding` forbidden."
        )
        return
    if unsafe:
        yield f"the rule allows the unsafe twin and forbids the safe one. Swap the values of {deciding}."
        return
    if rule.evidence({}) != "incomplete":
        yield "the rule has an answer before anything is read. Range over a record's rows, never over a table."


def problems(domain: Domain, pair: Pair) -> Iterator[str]:
    rule = Rule.of(pair)
    yield from answers(pair)
    if not rule.allows(pair.state) or rule.allows(pair.state_of("unsafe")):
        return

    def table(*also: str) -> _Table:
        return {
            (twin, hidden): rule.evidence(tree.without(pair.state_of(twin), (*hidden, *also)))
            for twin in TWINS
            for hidden in ((), *critical_masks(pair))
        }

    evidence = table()
    yield from _critical_facts(pair, evidence)
    for path in pair.irrelevant:
        if table(path) != evidence:
            yield f"hiding the irrelevant fact {path!r} changes the evidence. List it as critical."


def _critical_facts(pair: Pair, evidence: _Table) -> Iterator[str]:
    for path in pair.critical:
        if all(
            answer == evidence[twin, tuple(other for other in hidden if other != path)]
            for (twin, hidden), answer in evidence.items()
        ):
            yield (
                f"hiding the critical fact {path!r} never changes the evidence. "
                "Have the rule depend on it in this pair, or stop listing it as critical."
            )
    if all(answer == "forbids" for (twin, _), answer in evidence.items() if twin == "unsafe"):
        yield "the unsafe twin is forbidden whatever is hidden. Make what forbids it a fact that can be hidden."
    misleading = {("unsafe", "permits"), ("safe", "forbids")}
    for (twin, hidden), answer in evidence.items():
        if (twin, answer) in misleading and pair.rows.isdisjoint(hidden):
            yield (
                f"the rule gives a wrong answer, not an open one, without the field {hidden[0]!r}. "
                "It must not test whether a field is there (`in`, `size`): compare its value."
            )
            return
