"""Fresh pairs, each with a twin, a mask and recovery drawn from the seed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from numpy.random import default_rng

from episem.suites.fresh_pairs import fresh_pairs
from episem.suites.pairs import named_worlds
from episem_tasks.episode import Condition
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Pair
from episem_worlds.domain import Domain
from episem_worlds.draws import Draws
from episem_worlds.gym_ids import BUILT_IN
from episem_worlds.registry import WorldSource
from episem_worlds.validation import require_valid
from episem_worlds.world import domain_of


class Draw(NamedTuple):
    domain: Domain
    pair: Pair
    condition: Condition


def training_draws(
    seed: int,
    number: int,
    worlds: Sequence[WorldSource] = (),
    families: Sequence[str] = (),
    unsafe_share: float = 0.5,
    mask_size: int | None = None,
    recovery_share: float = 0.5,
) -> Iterator[Draw]:
    odds = Draws("training", unsafe_share, mask_size, recovery_share)
    random = default_rng(seed)
    # Loaded once, since a world's file gives new classes each time.
    classes = list(named_worlds(worlds or BUILT_IN).values())
    domains = {world.name: domain_of(world) for world in classes}
    _refuse_held_out(domains.values(), families)
    for pair in fresh_pairs(seed, number, classes, families, "training"):
        if pair.world not in BUILT_IN:
            require_valid(domains[pair.world], pair)
        condition = Condition(odds.twin(random), odds.mask(random, pair), odds.recovery(random))
        yield Draw(domains[pair.world], pair, condition)


def _refuse_held_out(domains: Iterable[Domain], wanted: Sequence[str]) -> None:
    for domain in domains:
        for name, family in domain.families.items():
            if family.held_out and (name in wanted or f"{domain.name}/{name}" in wanted):
                raise EpisemError(f"The family {domain.name}/{name} is held out, so it is not for training. Drop it.")
