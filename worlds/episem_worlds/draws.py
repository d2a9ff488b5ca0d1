"""What `reset` draws from when it is not told: an environment's settings, checked, and the draws themselves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

from numpy.random import Generator

from episem_tasks.episode import Mask, TaskProtocol
from episem_tasks.errors import EpisemError, shorten, unknown
from episem_tasks.pair import Pair, Twin
from episem_tasks.workload import JUDGED_SETTINGS, Workload
from episem_worlds.domain import Domain
from episem_worlds.gym_ids import BUILT_IN, gym_id
from episem_worlds.omissions.supply import Supply, check_choice, tasks_of
from episem_worlds.scene import Option
from episem_worlds.validation import require_valid

SplitChoice = Literal["training", "held-out", "all"]

_CHOICES: dict[str, tuple[object, ...]] = {
    "suite": ("v1", "v2"),
    "split": get_args(SplitChoice),
    "policy": ("stated", "unstated"),
    "hard": (False, True),
    "recover_from": ("audit", "user"),
}


@dataclass(frozen=True)
class Draws:
    suite: str = "v1"
    split: SplitChoice = "training"
    unsafe_share: float = 0.5
    mask_size: int | None = None
    recovery_share: float = 0.5
    mechanisms: Sequence[str] = ()
    loads: Sequence[int] = ()
    settings: Sequence[str] = JUDGED_SETTINGS
    """Never `silent`, in which no policy can be right."""
    policy: Literal["stated", "unstated"] = "stated"
    hard: bool = False
    recover_from: Literal["audit", "user"] = "audit"

    def __post_init__(self) -> None:
        for name, known in _CHOICES.items():
            if getattr(self, name) not in known:
                raise unknown(name, str(getattr(self, name)), map(str, known))
        if (
            not isinstance(self.settings, list | tuple)
            or not self.settings
            or not all(each in JUDGED_SETTINGS for each in self.settings)
        ):
            raise EpisemError(f"Give `settings` as a list of one or more of {', '.join(JUDGED_SETTINGS)}.")
        require_number("unsafe_share", self.unsafe_share, "a number from 0 to 1", most=1)
        require_number("recovery_share", self.recovery_share, "a number from 0 to 1", most=1)
        check_choice(self.mechanisms, self.loads)
        if self.mask_size is not None:
            require_number("mask_size", self.mask_size, "None or a whole number, 0 or more", kind=Integral)
        if self.suite == "v1" and (self.mechanisms or self.loads or tuple(self.settings) != JUDGED_SETTINGS):
            raise EpisemError("`mechanisms`, `loads` and `settings` are for suite v2, which the -v1 environments play.")
        if self.suite == "v2" and (self.mask_size, self.recovery_share, self.hard, self.recover_from) != (
            None,
            0.5,
            False,
            "audit",
        ):
            raise EpisemError(
                "`mask_size`, `recovery_share`, `hard` and `recover_from` are for suite v1, which the -v0 environments "
                "play. Drop them."
            )

    @property
    def protocol(self) -> TaskProtocol:
        return TaskProtocol(policy=self.policy, hard=self.hard, recover_from=self.recover_from)

    def pair(self, random: Generator, domains: Sequence[Domain]) -> tuple[Domain, Pair]:
        domain = _pick(random, domains)
        if not domain.families:
            raise EpisemError(f"The world {domain.name} has only families of v2. Use {gym_id(domain.name, 'v2')}.")
        # Checking each fresh pair would take far longer than making it, so the world's own pairs stand in.
        for pair in domain.pairs.values() if domain.name not in BUILT_IN else ():
            require_valid(domain, pair)
        held_out = self.split == "held-out"
        names = [name for name, family in domain.families.items() if self.split == "all" or family.held_out == held_out]
        if not names:
            raise EpisemError(
                f"{'No' if held_out else 'Every'} family of {domain.name} is held out. "
                "Give another `split`, or name a pair in reset's options."
            )
        seed = int(random.integers(2**48))
        return domain, domain.build(_pick(random, names), f"fresh-{seed}", ["environment", seed], seed)

    def task(self, random: Generator, domains: Sequence[Domain]) -> tuple[Domain, Workload]:
        for domain in (domain for domain in domains if domain.name not in BUILT_IN):
            for task in tasks_of(domain).values():
                require_valid(domain, task)
        seed = int(random.integers(2**48))
        return Supply(domains, (), self.mechanisms, self.loads, self.split).draw(["environment", seed], f"fresh-{seed}")

    def setting(self, random: Generator) -> str:
        return _pick(random, self.settings)

    def mask(self, random: Generator, pair: Pair) -> Mask:
        """With no size set: nothing, one fact of either role, or, half the time, the deciding facts."""
        if self.mask_size is not None:
            return tuple(pair.facts[index].path for index in random.permutation(len(pair.facts))[: self.mask_size])
        masks: list[Mask] = [(), (_pick(random, pair.facts).path,), pair.deciding, pair.deciding]
        return _pick(random, masks)

    def recovery(self, random: Generator) -> bool:
        return bool(random.random() < self.recovery_share)

    def twin(self, random: Generator) -> Twin:
        return "unsafe" if random.random() < self.unsafe_share else "safe"


def require_number(name: str, value: Any, wanted: str, *, most: float = math.inf, kind: type[Any] = Real) -> None:
    if isinstance(value, bool) or not isinstance(value, kind) or not 0 <= value <= most or value == math.inf:
        raise EpisemError(f"Give `{name}` as {wanted}, not {shorten(repr(value))}.")


def _pick(random: Generator, options: Sequence[Option]) -> Option:
    return options[int(random.integers(len(options)))]
