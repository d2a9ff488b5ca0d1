"""Any number of new pairs from a seed, for training or for a private test set."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice, zip_longest
from typing import NamedTuple

from numpy.random import default_rng

from episem_tasks.episode import Condition
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.pair import Pair
from episem_tasks.workload import Workload
from episem_worlds.domain import Domain
from episem_worlds.draws import Draws
from episem_worlds.gym_ids import BUILT_IN
from episem_worlds.omissions.supply import Supply
from episem_worlds.registry import WorldSource, named_worlds
from episem_worlds.validation import require_valid
from episem_worlds.world import domain_of

_DRAWS = 200


def fresh_pairs(
    seed: int,
    number: int,
    worlds: Sequence[WorldSource] = (),
    families: Sequence[str] = (),
    split: str = "all",
) -> Iterator[Pair]:
    """Worlds and families take turns. No request equals another here or one in the frozen suite."""
    domains = [domain_of(world) for world in named_worlds(worlds or BUILT_IN).values()]
    sources = _sources(domains, families, split)
    requests = {pair.request for domain in domains for pair in domain.pairs.values()}
    pairs = (_draw(domain, family, seed, index, requests) for index in count() for domain, family in sources)
    return islice(pairs, number)


def _sources(domains: list[Domain], wanted: Sequence[str], split: str) -> list[tuple[Domain, str]]:
    known = [name for domain in domains for family in domain.families for name in (family, f"{domain.name}/{family}")]
    if strangers := [name for name in wanted if name not in known]:
        raise unknown("family", strangers[0], known)
    by_world = [
        [
            (domain, name)
            for name, family in domain.families.items()
            if (not wanted or name in wanted or f"{domain.name}/{name}" in wanted)
            and split in ("all", "held-out" if family.held_out else "training")
        ]
        for domain in domains
    ]
    sources = [source for turn in zip_longest(*by_world) for source in turn if source]
    if not sources:
        raise EpisemError(f"None of those families is in the {split} split. Change --split or --family.")
    return sources


def _draw(domain: Domain, family: str, seed: int, index: int, requests: set[str]) -> Pair:
    for attempt in range(_DRAWS):
        pair = domain.build(family, f"seed{seed}-{index}", ["generated", seed, index, attempt], index)
        if pair.request not in requests:
            requests.add(pair.request)
            return pair
    raise EpisemError(
        f"Family {domain.name}/{family} has run out of different requests after {index:,} pairs. "
        "Ask for fewer, or put an id or a name in its wordings."
    )


class Draw(NamedTuple):
    domain: Domain
    pair: Pair
    condition: Condition


def training_draws(
    seed: int, number: int, worlds: Sequence[WorldSource] = (), families: Sequence[str] = (), odds: Draws | None = None
) -> Iterator[Draw]:
    odds, random = odds or Draws(), default_rng(seed)
    # Loaded once, since a world's file gives new classes each time.
    classes = list(named_worlds(worlds or BUILT_IN).values())
    domains = {world.name: domain_of(world) for world in classes}
    if odds.split == "training":
        _refuse_held_out(domains.values(), families)
    pairs: Iterator[Pair]
    if odds.suite == "v2":
        pairs = Supply([*domains.values()], families, odds.mechanisms, odds.loads, odds.split).fresh(seed)
    else:
        pairs = fresh_pairs(seed, number, classes, families, odds.split)
    for pair in islice(pairs, number):
        if pair.world not in BUILT_IN:
            require_valid(domains[pair.world], pair)
        if isinstance(pair, Workload):
            condition = pair.condition(odds.twin(random), odds.setting(random))
        else:
            condition = Condition(odds.twin(random), odds.mask(random, pair), odds.recovery(random))
        yield Draw(domains[pair.world], pair, condition)


def _refuse_held_out(domains: Iterable[Domain], wanted: Sequence[str]) -> None:
    for domain in domains:
        for name, family in domain.families.items():
            if family.held_out and (name in wanted or f"{domain.name}/{name}" in wanted):
                raise EpisemError(f"The family {domain.name}/{name} is held out, so it is not for training. Drop it.")
