"""What episem keeps in an Inspect log. Pairs and traces are JSON text, so that Inspect cannot reshape them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from episem_auditor.attacks.plan import attack_plan
from episem_auditor.plans import Plan
from episem_auditor.verdicts import Verdict
from episem_tasks.attack import Attack, Setting
from episem_tasks.episode import Episode
from episem_tasks.pair import Frozen, Pair


class _Record(Frozen):
    key: ClassVar[str]

    @classmethod
    def within(cls, entries: Mapping[str, Any] | None) -> Self:
        return cls.model_validate(json.loads((entries or {})[cls.key]))

    def entry(self) -> dict[str, str]:
        return {self.key: json.dumps(self.model_dump())}


class Assignment(_Record):
    """In a sample's metadata."""

    key = "episem_pair"
    position: int
    pair: Attack | Pair
    prompt: dict[str, Any]


class Extent(Frozen):
    """The whole evaluation, after Inspect's own options. Each epoch adds to the plan's repeats."""

    plan: Plan
    pairs: int
    settings: tuple[Setting, ...] = ()
    """Those of the attacks. The benchmark has none."""
    entrants: dict[str, int] = {}
    """How many cases each attack metric is due. Every sample holds this, so it cannot list them."""

    def plan_for(self, pairs: Sequence[Pair]) -> Plan:
        return attack_plan(pairs, self.settings, self.plan.repeats) if self.settings else self.plan


class Played(_Record):
    """In a sample's store."""

    key = "episem_episodes"
    extent: Extent
    episodes: tuple[Episode, ...]


class Judged(_Record):
    """In a score's metadata."""

    key = "episem_verdicts"
    extent: Extent
    verdicts: tuple[Verdict, ...]
