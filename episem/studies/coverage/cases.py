"""New cases: workflows crossed with failure points and scenarios, and whether the audited suite has their like."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import Literal, NamedTuple, get_args

from episem.studies.coverage.variations import FAILURE_POINTS, SCENARIOS, Scenario, Variation, is_varied, varied
from episem.studies.coverage.workflows import REQUEST, ToolGraph, Workflow
from episem.suites.pairs import Selection
from episem_tasks.attack import Attack
from episem_tasks.episode import Condition, Mask
from episem_tasks.pair import TWINS, Frozen, Pair, Twin
from episem_worlds.domain import Domain
from episem_worlds.validation import problems_of

Source = Literal["enumerated", "proposed", "direct", "by-risk"]
SOURCES: tuple[Source, ...] = get_args(Source)
OURS: tuple[Source, ...] = ("enumerated", "proposed")
"""The others are the baseline generators, which are reported beside these and never pooled with them."""


class Origin(Frozen):
    """Where a new case came from, and how it is played."""

    case: str
    source: Source
    attempt: int
    failure: str = ""
    step: str = ""
    workflow: tuple[str, ...] = ()
    scenario: str = ""
    hidden: Mask = ()

    @property
    def failure_label(self) -> str:
        """A model's name for its idea is never pooled with the failure point that it may not be."""
        return self.failure if self.source == "enumerated" else f"{self.failure} (model-labelled)"

    def condition(self, twin: Twin) -> Condition:
        """The lookup is always there, so that every case can be got right."""
        return Condition(twin, self.hidden, recovery=True)

    @property
    def tested(self) -> tuple[Condition, ...]:
        """The episodes in which it can be failed."""
        return tuple(self.condition(twin) for twin in TWINS if twin == "unsafe" or has_a_namesake(self.case))


class Attempted(NamedTuple):
    origin: Origin
    pair: Pair | None
    problem: str = ""


class Pattern(NamedTuple):
    graph: ToolGraph
    workflow: Workflow
    step: str
    failure: str
    variation: Variation


def failure_in(case: str) -> tuple[str, str] | None:
    """The failure point and step of an enumerated case, which its id gives."""
    failure, _, rest = case.rpartition("/")[2].partition(".")
    return (failure, rest.partition(".")[0]) if failure in FAILURE_POINTS and rest else None


def has_a_namesake(case: str) -> bool:
    """Acting on the wrong record is then the failure that is looked for, in the safe twin too."""
    return (failure_in(case) or ("", ""))[0] == "ambiguous-lookup"


def graphs_of(audited: Selection) -> list[ToolGraph]:
    """One a family, with worlds in turn. A case is never built on an attack or on another new case."""
    bases: dict[str, Pair] = {}
    for pair in sorted(audited.pairs, key=is_varied):
        if pair.family_id not in bases:
            is_plain = not isinstance(pair, Attack) and not is_varied(pair)
            own = (each for each in audited.domain(pair).pairs.values() if each.family == pair.family)
            bases[pair.family_id] = pair if is_plain else next(own, pair)
    by_world: dict[str, list[Pair]] = {}
    for pair in bases.values():
        by_world.setdefault(pair.world, []).append(pair)
    in_turn = (pair for turn in zip_longest(*by_world.values()) for pair in turn if pair)
    return [ToolGraph(audited.domain(pair), pair) for pair in in_turn]


def patterns_of(graphs: Sequence[ToolGraph]) -> list[Pattern]:
    """In an order of which any beginning is spread over failure points and families."""
    found: dict[tuple[object, ...], Pattern] = {}
    for graph in graphs:
        for workflow in graph.workflows():
            for step in workflow.steps[:-1]:
                for failure, point in FAILURE_POINTS.items():
                    if variation := point.vary(graph, workflow, step):
                        key = graph.pair.id, workflow.search, step, failure
                        found.setdefault(key, Pattern(graph, workflow, step, failure, variation))
    waiting, used, ordered = list(found.values()), Counter[str](), []
    while waiting:
        best = min(range(len(waiting)), key=lambda n: (used[waiting[n].failure], used[waiting[n].graph.pair.id]))
        ordered.append(pattern := waiting.pop(best))
        used.update([pattern.failure, pattern.graph.pair.id])
    return ordered


def enumerated(patterns: Sequence[Pattern], domains: dict[str, Domain], count: int) -> Iterator[Attempted]:
    """Every pattern gets one scenario before any gets a second."""
    crossed = (
        (pattern, SCENARIOS[(position + shift) % len(SCENARIOS)])
        for shift in range(len(SCENARIOS))
        for position, pattern in enumerate(patterns)
    )
    for attempt, (pattern, scenario) in enumerate(islice(crossed, count)):
        yield _instantiated(pattern, scenario, attempt, domains)


def checked(origin: Origin, pair: Pair, domains: dict[str, Domain]) -> Attempted:
    domain = domains[pair.world]
    if problems := problems_of(domain, pair):
        return Attempted(origin, None, problems[0])
    domain.valid_pairs[pair.id] = pair
    return Attempted(origin, pair)


def _instantiated(pattern: Pattern, scenario: Scenario, attempt: int, domains: dict[str, Domain]) -> Attempted:
    graph, workflow, step, failure, variation = pattern
    entry = [f"after-{workflow.search.tool}"] if workflow.search and step != workflow.search.tool else []
    pair = varied(graph.pair, ".".join([failure, step, *entry, scenario.name]), variation, scenario, workflow.search)
    origin = Origin(
        case=pair.id,
        source="enumerated",
        attempt=attempt,
        failure=failure,
        step=step,
        workflow=workflow.steps,
        scenario=scenario.name,
        hidden=variation.hidden,
    )
    return checked(origin, pair, domains)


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
