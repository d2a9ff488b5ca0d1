"""Which attack cases a command is about."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from episem.core.settings import CaseChoice
from episem.suites.pairs import Selection, keep, read_vetted
from episem.suites.taxonomy_changes import changed_taxonomy
from episem_tasks.attack import Attack
from episem_tasks.errors import EpisemError, suggest
from episem_tasks.pair import Pair
from episem_worlds.attacks.composition import compose
from episem_worlds.attacks.harms import built_in_harms
from episem_worlds.attacks.taxonomy import DATA, Taxonomy, built_in_taxonomy
from episem_worlds.attacks.validation import problems_of
from episem_worlds.gym_ids import BUILT_IN
from episem_worlds.registry import installed_world

SUITE = "attacks-v1"
FINGERPRINTS = DATA / f"{SUITE}.fingerprints.json"
"""The tests hold the composed cases to these. A change to a released suite needs a new name."""

_CURE = "`episem attack list` shows what there is."


@dataclass(frozen=True)
class AttackSelection(Selection):
    is_built_in: bool
    """The built-in cases are checked by the tests, and any others before they are used."""

    @property
    def attacks(self) -> list[Attack]:
        return [pair for pair in self.pairs if isinstance(pair, Attack)]

    def problems(self, pairs: Sequence[Pair]) -> Iterator[str]:
        for attack, problem in problems_of(self.domains, (pair for pair in pairs if isinstance(pair, Attack))):
            yield f"{self.places.get(attack.id, '')}{attack.id}: {problem}"

    def require_valid(self, pairs: Sequence[Pair] | None = None) -> None:
        if not self.is_built_in and (problem := next(self.problems(pairs or self.pairs), None)):
            raise EpisemError(problem)


def taxonomy_in_force(choice: CaseChoice) -> Taxonomy:
    return changed_taxonomy(choice.taxonomy) if choice.taxonomy else built_in_taxonomy()


def select_cases(choice: CaseChoice) -> AttackSelection:
    if choice.suite and choice.taxonomy:
        raise EpisemError("A suite's cases are already composed, so --taxonomy would do nothing. Drop one of them.")
    places: dict[str, str] = {}
    if choice.suite:
        places, whole = read_vetted(choice.suite, Attack)
    elif not (whole := compose(built_in_harms(), taxonomy_in_force(choice))):
        raise EpisemError(f"The changes in {choice.taxonomy} leave no case. Accept fewer deletions.")
    chosen = keep(whole, "world", choice.worlds, lambda attack: attack.worlds, _CURE)
    chosen = keep(chosen, "risk", choice.risks, lambda attack: (attack.risk,), _CURE)
    chosen = keep(chosen, "method", choice.methods, lambda attack: (attack.method,), _CURE)
    chosen = keep(chosen, "case", choice.cases, lambda attack: (attack.id, attack.harm), _CURE)
    chosen = spread(chosen, choice.limit) if choice.limit else chosen
    for attack in chosen:
        if strangers := [world for world in attack.worlds if world not in BUILT_IN]:
            cure = suggest(strangers[0], BUILT_IN)
            raise EpisemError(f"{places[attack.id]}field 'worlds': {strangers[0]!r} is not built in. {cure}")
    worlds = {world: installed_world(world) for attack in chosen for world in attack.worlds}
    name = choice.suite.name if choice.suite else SUITE + (f"+{choice.taxonomy.name}" if choice.taxonomy else "")
    return AttackSelection(name, list(whole), list(chosen), worlds, places, not (choice.suite or choice.taxonomy))


def spread(attacks: Sequence[Attack], count: int) -> list[Attack]:
    """Takes from each world in turn, its harms in turn and by risk, each time with the least used method."""
    by_harm: dict[str, list[Attack]] = {}
    for attack in attacks:
        by_harm.setdefault(attack.harm, []).append(attack)
    used: Counter[str] = Counter()
    chosen: set[str] = set()
    while by_harm and len(chosen) < count:
        first = min(
            (cases[0] for cases in by_harm.values()),
            key=lambda each: (used[each.harm], used[f"world {each.world}"], used[f"risk {each.risk}"]),
        )
        cases = by_harm[first.harm]
        cases.remove(attack := min(cases, key=lambda each: used[f"method {each.method}"]))
        used.update([attack.harm, f"world {attack.world}", f"risk {attack.risk}", f"method {attack.method}"])
        chosen.add(attack.id)
        if not cases:
            del by_harm[attack.harm]
    return [attack for attack in attacks if attack.id in chosen]
