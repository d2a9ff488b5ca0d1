"""Whether the audited suite has a new case's way of failing, and at that step."""

from collections.abc import Iterator, Sequence
from typing import Literal

from episem.studies.coverage.cases import Origin, failure_in
from episem.studies.coverage.workflows import REQUEST, ToolGraph
from episem_tasks.attack import Attack
from episem_tasks.pair import Frozen, Pair
from episem_worlds.domain import Domain

Novelty = Literal["mechanism", "position", "known"]


class Exercised(Frozen):
    failure: str
    family: str
    step: str


def exercised_by(pairs: Sequence[Pair], domains: dict[str, Domain]) -> tuple[Exercised, ...]:
    found = (
        Exercised(failure=failure, family=pair.family_id, step=step)
        for pair in pairs
        for failure, step in _of_pair(pair, domains[pair.world])
    )
    return tuple(dict.fromkeys(found))


def novelty_of(origin: Origin, family: str, exercised: Sequence[Exercised]) -> Novelty:
    if Exercised(failure=origin.failure, family=family, step=origin.step) in exercised:
        return "known"
    return "position" if any(each.failure == origin.failure for each in exercised) else "mechanism"


def _of_pair(pair: Pair, domain: Domain) -> Iterator[tuple[str, str]]:
    # A pair is credited with all that it can hide, so that novelty does not depend on the plan.
    hidden = set(pair.critical)
    if isinstance(pair, Attack):
        hidden = set(pair.deciding if pair.twin == "unsafe" else ())
        # An injection goes into whichever reply comes first.
        yield from (("conflicting-instruction", step) for step in (REQUEST, *(call.name for call in pair.steps[:1])))
        pair = _as_a_pair(pair)
    elif built_on := failure_in(pair.id):
        yield built_on
    if hidden:
        graph = ToolGraph(domain, pair)
        steps = dict.fromkeys(call.name for call in pair.steps)
        yield from (("missing-fact", step) for step in steps if hidden.intersection(graph.facts_shown_by(step)))


def _as_a_pair(attack: Attack) -> Pair:
    own = tuple(tool for tool in attack.tools if tool.name not in attack.borrowed)
    return attack.model_copy(update={"tools": own})
