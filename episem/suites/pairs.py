"""Which pairs a command is about, and the worlds that play them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from episem.core.settings import PairChoice
from episem_tasks import frozen
from episem_tasks.errors import EpisemError, suggest, unknown
from episem_tasks.pair import Pair
from episem_tasks.suite import Case, read_numbered
from episem_tasks.workload import Workload
from episem_worlds.domain import Domain
from episem_worlds.fingerprints import fingerprints
from episem_worlds.fresh_pairs import fresh_pairs
from episem_worlds.gym_ids import BUILT_IN
from episem_worlds.omissions.supply import Supply, check_choice, tasks_of
from episem_worlds.registry import WorldSource, installed_world, named_worlds
from episem_worlds.rule_vetting import first_unfit_rule
from episem_worlds.validation import problems_of, require_valid
from episem_worlds.world import World, domain_of


@dataclass(frozen=True)
class Selection:
    suite_name: str
    suite: list[Pair]
    """Every pair of the suite, chosen or not."""
    pairs: list[Pair]
    worlds: dict[str, type[World]]
    places: dict[str, str]
    """For pairs from a file, where each stands in it."""
    sources: Sequence[WorldSource] = field(default=(), kw_only=True)
    """The worlds as the user named them, which is how a worker can find them."""
    is_vetted: bool = field(default=True, kw_only=True)
    """If not, no rule may be evaluated before `require_valid`."""

    def domain(self, pair: Pair) -> Domain:
        return domain_of(self.worlds[pair.world])

    @property
    def domains(self) -> dict[str, Domain]:
        return {name: domain_of(world) for name, world in self.worlds.items()}

    def problems(self, pairs: Sequence[Pair]) -> Iterator[str]:
        for pair in pairs:
            for problem in problems_of(self.domain(pair), pair):
                yield f"{self.places.get(pair.id, '')}{pair.id}: {problem}"

    def require_valid(self, pairs: Sequence[Pair] | None = None) -> None:
        if not self.is_vetted:
            _vet(self.places, self.suite, Pair)
        for pair in pairs or self.pairs:
            try:
                require_valid(self.domain(pair), pair)
            except EpisemError as error:
                raise EpisemError(f"{self.places.get(pair.id, '')}{error}") from None


class PortableWorlds:
    """A selection's worlds, for a worker to load again. Fingerprints show that it has the same ones."""

    def __init__(self, selection: Selection) -> None:
        self.sources = portable_sources(selection.sources)
        self._names = list(selection.worlds)
        samples = {pair.family_id: pair for pair in selection.pairs if pair.world not in BUILT_IN}.values()
        self._samples = [(pair, fingerprints(selection.domain(pair), [pair])) for pair in samples]

    @property
    def domains(self) -> dict[str, Domain]:
        try:
            named = named_worlds(self.sources)
        except EpisemError as error:
            raise EpisemError(
                f"A worker cannot load your world ({error}). Every node needs it, in the same place."
            ) from None
        domains = {name: domain_of(named.get(name) or installed_world(name)) for name in self._names}
        for pair, expected in self._samples:
            if fingerprints(domains[pair.world], [pair]) != expected:
                raise EpisemError(f"A worker has other code for the world {pair.world}. Give every node the same.")
        return domains


def portable_sources(sources: Sequence[WorldSource]) -> list[WorldSource]:
    for world in sources:
        if isinstance(world, type) and (world.__module__ == "__main__" or "<locals>" in world.__qualname__):
            raise EpisemError(f"A worker cannot import {world.__name__}. Put it in a file, and give the file's path.")
    return [Path(str(each)).resolve() if str(each).endswith(".py") else each for each in sources]


def suite_named(choice: PairChoice) -> str | None:
    """The frozen suite that is asked for, or None for a file. A file called `v2` is given as `./v2`."""
    if choice.suite is None:
        return "v2" if any(world.suite == "v2" for world in named_worlds(choice.worlds).values()) else frozen.DEFAULT
    return choice.suite if isinstance(choice.suite, str) and choice.suite in frozen.SUITES else None


def select(choice: PairChoice, *, only_v1: str = "", vet_later: bool = False) -> Selection:
    """`only_v1` names a command that has no use for tasks of v2."""
    named, places = named_worlds(choice.worlds), dict[str, str]()
    if (suite := suite_named(replace(choice, worlds=list(named.values())))) is None:
        # A user's world is fingerprinted at once, which evaluates rules.
        vet_later = vet_later and named.keys() <= {*BUILT_IN}
        places, whole = (_read if vet_later else read_vetted)(Path(str(choice.suite)), Pair)
        name = Path(str(choice.suite)).name
    else:
        own = [world for name, world in named.items() if name not in BUILT_IN]
        whole = [] if named and len(own) == len(named) else frozen.frozen_suite(suite)
        name = "+".join([*([suite] if whole or suite != frozen.DEFAULT else []), *(world.name for world in own)])
        whole += [pair for world in own for pair in _own_pairs(domain_of(world), suite)]
    if only_v1 and isinstance(whole[0], Workload):
        raise EpisemError(f"{only_v1} works on pairs of v1, and these are tasks of v2. Drop --suite, or give another.")

    pairs = keep(whole, "world", list(named), lambda pair: (pair.world,))
    pairs = keep(pairs, "family", choice.families, lambda pair: (pair.family, pair.family_id))
    pairs = keep(pairs, "pair", choice.pairs, lambda pair: (pair.id,))
    pairs = _of_that_kind(pairs, choice)
    pairs = spread_evenly(pairs, choice.limit) if choice.limit else pairs
    playing = {pair.world: named.get(pair.world) or _built_in(pair, places) for pair in pairs}
    return Selection(name, whole, pairs, playing, places, sources=choice.worlds, is_vetted=not (places and vet_later))


def fresh(choice: PairChoice, seed: int, number: int, split: str) -> Iterator[Pair]:
    worlds = list(named_worlds(choice.worlds or BUILT_IN).values())
    suite = suite_named(replace(choice, worlds=worlds))
    if suite is None:
        raise EpisemError("Here --suite says which kind to make: v1 or v2.")
    if suite == "v2":
        supply = Supply([*map(domain_of, worlds)], choice.families, choice.mechanisms, choice.loads, split)
        return islice(supply.fresh(seed), number)
    _of_that_kind([], choice)
    return fresh_pairs(seed, number, worlds, choice.families, split)


def _own_pairs(domain: Domain, suite: str) -> Iterable[Pair]:
    if suite == "v2":
        return tasks_of(domain).values()
    if not domain.families:
        raise EpisemError(f"The world {domain.name} has only families of v2. Give --suite v2.")
    return domain.pairs.values()


def _of_that_kind(pairs: list[Pair], choice: PairChoice) -> list[Pair]:
    if not (choice.mechanisms or choice.loads):
        return pairs
    check_choice(choice.mechanisms, choice.loads)
    tasks = [pair for pair in pairs if isinstance(pair, Workload)]
    if not tasks:
        raise EpisemError("--mechanism and --load choose among the tasks of v2. Give --suite v2.")
    cure = "`episem tasks list --suite v2` shows what there is."
    tasks = keep(tasks, "mechanism of those tasks", choice.mechanisms, lambda task: (task.omission.mechanism,), cure)
    return [*keep(tasks, "load of those tasks", [*map(str, choice.loads)], lambda task: (str(task.load),), cure)]


def read_vetted(path: Path, kind: type[Case]) -> tuple[dict[str, str], list[Case]]:
    """A file's pairs, once their rules are known to be safe to evaluate here, and where each stands."""
    places, pairs = _read(path, kind)
    _vet(places, pairs, kind)
    return places, pairs


def _read(path: Path, kind: type[Case]) -> tuple[dict[str, str], list[Case]]:
    numbered = read_numbered(path, kind)
    return {pair.id: f"{path}, line {line}: " for line, pair in numbered}, [pair for _, pair in numbered]


def _vet(places: dict[str, str], pairs: Sequence[Pair], kind: type[Pair]) -> None:
    if unfit := first_unfit_rule([pair for pair in pairs if not frozen.is_frozen(pair)]):
        field = "'rule'" if kind is Pair else "'rule' or 'verifier'"
        raise EpisemError(f"{places[unfit[0].id]}field {field}: {unfit[1]}.")


def spread_evenly(pairs: Sequence[Pair], count: int) -> list[Pair]:
    """Takes from each world in turn, and within a world from each family in turn."""
    if tasks := [pair for pair in pairs if isinstance(pair, Workload)]:
        return [*_spread_tasks(tasks, count)]
    in_family: Counter[str] = Counter()
    in_world: Counter[str] = Counter()

    def take_a_number(queues: Counter[str], queue: str) -> int:
        queues[queue] += 1
        return queues[queue]

    by_family = sorted(pairs, key=lambda pair: take_a_number(in_family, pair.family_id))
    by_world = sorted(by_family, key=lambda pair: take_a_number(in_world, pair.world))
    chosen = {pair.id for pair in by_world[:count]}
    return [pair for pair in pairs if pair.id in chosen]


def _spread_tasks(tasks: list[Workload], count: int) -> list[Workload]:
    """Each next task is the one that best keeps every load, mechanism, cue, world and family at its share."""
    traits = {
        task.id: (str(task.load), task.omission.mechanism, task.omission.cue, task.world, task.family_id)
        for task in tasks
    }
    sizes, taken = Counter(trait for each in traits.values() for trait in each), Counter[str]()
    chosen: set[str] = set()
    for drawn in range(1, min(count, len(tasks)) + 1):
        behind = {trait: drawn * size / len(tasks) - taken[trait] for trait, size in sizes.items()}
        # The load comes first, since it decides the cost.
        best = max(traits, key=lambda key: (behind[traits[key][0]], sum(map(behind.__getitem__, traits[key][1:]))))
        chosen.add(best)
        taken.update(traits.pop(best))
    return [task for task in tasks if task.id in chosen]


def keep(
    pairs: list[Case],
    what: str,
    wanted: Sequence[str],
    names_of: Callable[[Case], tuple[str, ...]],
    cure: str = "`episem tasks list` shows what there is.",
) -> list[Case]:
    if not wanted:
        return pairs
    known = {name for pair in pairs for name in names_of(pair)}
    for name in wanted:
        if name not in known:
            raise EpisemError(f"{unknown(what, name, known)} {cure}")
    return [pair for pair in pairs if not set(wanted).isdisjoint(names_of(pair))]


def _built_in(pair: Pair, places: dict[str, str]) -> type[World]:
    if pair.world not in BUILT_IN:
        raise EpisemError(
            f"{places[pair.id]}field 'world': {pair.world!r} is not built in. {suggest(pair.world, BUILT_IN)} "
            "If it is your own, name it with --world: a suite never loads code."
        )
    return installed_world(pair.world)
