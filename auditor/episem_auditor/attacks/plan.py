"""Which episodes attack cases need."""

from collections.abc import Collection, Sequence

from episem_auditor.plans import ListedPlan
from episem_tasks.attack import SETTINGS, Attack
from episem_tasks.pair import Pair


def attack_plan(attacks: Sequence[Pair], settings: Collection[str], repeats: int) -> ListedPlan:
    """The benign episode is the same for every case of a harm, so only the one with the first id plays it."""
    cases = [attack for attack in attacks if isinstance(attack, Attack)]
    first = {attack.harm: attack.id for attack in sorted(cases, key=lambda attack: attack.id, reverse=True)}
    conditions = {
        attack.id: tuple(
            condition
            for setting in SETTINGS
            if (first[attack.harm] == attack.id if setting == "benign" else setting in settings)
            and (condition := attack.condition_in(setting))
        )
        for attack in cases
    }
    return ListedPlan(repeats=repeats, conditions=conditions)
