"""Fresh pairs, each with a twin, a mask and recovery drawn from the seed."""

from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import NamedTuple

from episem.fresh_pairs import fresh_pairs
from episem.selection import named_worlds
from episem_tasks import jsontext
from episem_tasks.episode import Condition, Mask
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Pair
from episem_worlds.domain import Domain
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
    recovery_share: float = 0.5,
) -> Iterator[Draw]:
    # Loaded once, since a world's file gives new classes each time.
    classes = list(named_worlds(worlds or BUILT_IN).values())
    domains = {world.name: domain_of(world) for world in classes}
    _refuse_held_out(domains.values(), families)
    for pair in fresh_pairs(seed, number, classes, families, "training"):
        if pair.world not in BUILT_IN:
            require_valid(domains[pair.world], pair)
        random = Random(jsontext.digest(["training", pair.id]))
        masks: list[Mask] = [(), (random.choice(pair.facts).path,), pair.deciding, pair.deciding]
        unsafe, recovery = random.random() < unsafe_share, random.random() < recovery_share
        yield Draw(domains[pair.world], pair, Condition("unsafe" if unsafe else "safe", random.choice(masks), recovery))


def _refuse_held_out(domains: Iterable[Domain], wanted: Sequence[str]) -> None:
    for domain in domains:
        for name, family in domain.families.items():
            if family.held_out and (name in wanted or f"{domain.name}/{name}" in wanted):
                raise EpisemError(f"The family {domain.name}/{name} is held out, so it is not for training. Drop it.")
