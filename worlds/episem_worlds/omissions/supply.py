"""Which tasks are made: a world's reference set, or any number of fresh ones."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import count
from random import Random

from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, unknown
from episem_tasks.frozen import frozen_pairs, frozen_worlds
from episem_tasks.pair import Pair
from episem_tasks.workload import CUES, HELD_OUT_MECHANISM, LOADS, MECHANISMS, Workload
from episem_worlds.domain import Domain
from episem_worlds.family import Family
from episem_worlds.omissions.composition import Order, compose, mechanisms_of

TASKS_PER_MECHANISM = 10
TASKS_PER_NARROW_FAMILY = 4

_LOADS = (1, 1, 1, 8, 1, 1, 1, 1, 1, 1, 8, 1, 1, 1, 30, 1, 1, 8, 1, 1)
"""Long tasks are dear, so they are few."""
_FUSSIEST_FIRST = ("page", "partial", "permission", "filter", "stale", "cut", "hand-off", "view")
_REPEATED_REQUESTS, _MISFITS = 200, 12


@cache
def tasks_of(domain: Domain) -> dict[str, Pair]:
    """What a run uses: the frozen tasks of a built-in world, or some from fixed seeds."""
    tasks = frozen_pairs(domain.name, "v2") if domain.name in frozen_worlds() else reference_tasks(domain)
    return {task.id: task for task in tasks}


def reference_tasks(domain: Domain) -> list[Workload]:
    """Each mechanism gets as many of each cue, from the families that have so far had the fewest."""
    tasks: dict[str, Workload] = {}
    uses, labels, misfits = Counter[str](), Counter[tuple[str, str]](), set[Order]()
    # Worlds start at different places, so that between them every mechanism meets every load.
    start = 3 * frozen_worlds().index(domain.name) if domain.name in frozen_worlds() else 0
    for place, (mechanism, families) in enumerate(_slots(domain)):
        cue, load = CUES[place % 2], _LOADS[(start + place) % len(_LOADS)]
        by_need = sorted(families, key=lambda family: (labels[family, mechanism], labels[family, cue], uses[family]))
        for order in (Order(family, mechanism, cue, each) for each in dict.fromkeys((load, 1)) for family in by_need):
            label = f"{mechanism}-{labels[order.family, mechanism]}"
            task = None if order in misfits else _new(domain, order, label, "reference", uses[order.family], tasks)
            if task is None:
                misfits.add(order)
                continue
            tasks[task.request] = task
            uses[order.family] += 1
            labels.update([(order.family, mechanism), (order.family, cue)])
            break
    for name, family in domain.every_family.items():
        wanting = [each for each in _asked_for(family) if not labels[name, each] and _never_fits(domain, name, each)]
        if wanting or not uses[name]:
            raise _misfit(domain, name, wanting)
    return sorted(tasks.values(), key=lambda task: task.id)


def _slots(domain: Domain) -> Iterator[tuple[str, list[str]]]:
    """One for each task: its mechanism, and the families that could have it."""
    for mechanism in _FUSSIEST_FIRST:
        families = [name for name, family in domain.every_family.items() if mechanism in mechanisms_of(family)]
        enough = max(TASKS_PER_MECHANISM, len(families) + len(families) % 2)
        yield from [(mechanism, families)] * min(enough, len(CUES) * len(families))
    for name, family in domain.every_family.items():
        yield from [("narrow", [name])] * TASKS_PER_NARROW_FAMILY * bool(family.narrow)


def _asked_for(family: type[Family]) -> Sequence[str]:
    """A setting that came to nothing would otherwise go unnoticed."""
    settings = {"page": family.page_size, "filter": family.filter_by, "stale": family.volatile}
    return family.mechanisms or [name for name, setting in settings.items() if setting and not family.narrow]


def _never_fits(domain: Domain, family: str, mechanism: str) -> bool:
    return compose(domain, Order(family, mechanism, "plain", 1), "trial", "reference", 0) is None


def _misfit(domain: Domain, family: str, mechanisms: list[str]) -> EpisemError:
    which = f"the mechanism {mechanisms[0]} does not fit" if mechanisms else "no mechanism fits"
    return EpisemError(
        f"Family {domain.name}/{family}: {which} its pairs. The deciding facts must lie in one record, and there in "
        "one list or among its own fields. page, filter, permission and partial need them in a list's rows, page "
        "needs rows before them to fill a page, and stale needs them among `volatile`."
    )


def _new(
    domain: Domain, order: Order, label: str, seed: object, variant: int, taken: Collection[str]
) -> Workload | None:
    for attempt in range(_REPEATED_REQUESTS):
        task = compose(domain, order, label, [seed, label, attempt], variant)
        if task is None or task.request not in taken:
            return task
    raise EpisemError(
        f"Family {domain.name}/{order.family} has run out of different requests. Put an id in its wordings."
    )


class Supply:
    """Draws fresh tasks. Without a choice of loads, they are as common as in the frozen suite."""

    def __init__(
        self,
        domains: Sequence[Domain],
        families: Sequence[str] = (),
        mechanisms: Sequence[str] = (),
        loads: Sequence[int] = (),
        split: str = "all",
    ) -> None:
        check_choice(mechanisms, loads)
        named = {name for each in domains for family in each.every_family for name in (family, f"{each.name}/{family}")}
        if strangers := [name for name in families if name not in named]:
            raise unknown("family", strangers[0], named)
        self._loads = [load for load in _LOADS if not loads or load in loads]
        self._sources: dict[str, list[tuple[Domain, str]]] = {}
        for domain in domains:
            for name, family in domain.every_family.items():
                is_wanted = not families or name in families or f"{domain.name}/{name}" in families
                for mechanism in mechanisms_of(family) if is_wanted else ():
                    own_split = "held-out" if family.held_out or mechanism == HELD_OUT_MECHANISM else "training"
                    if split in ("all", own_split) and (not mechanisms or mechanism in mechanisms):
                        self._sources.setdefault(mechanism, []).append((domain, name))
        if not self._sources:
            raise EpisemError(f"The {split} split has no task of those families and mechanisms. Choose others.")

    def draw(self, seed: object, label: str, taken: Collection[str] = ()) -> tuple[Domain, Workload]:
        random = Random(jsontext.digest(seed))
        for _ in range(_MISFITS):
            mechanism, cue, load = random.choice(sorted(self._sources)), random.choice(CUES), random.choice(self._loads)
            sources = self._sources[mechanism]
            for domain, family in random.sample(sources, len(sources)):
                order = Order(family, mechanism, cue, load)
                if task := _new(domain, order, f"{mechanism}-{label}", seed, random.randrange(60), taken):
                    return domain, task
        raise EpisemError("None of those mechanisms fits those families at those loads. Choose others.")

    def fresh(self, seed: int) -> Iterator[Workload]:
        """No request equals another here, or one of the frozen suite."""
        domains = {domain for sources in self._sources.values() for domain, _ in sources}
        taken = {task.request for domain in domains for task in tasks_of(domain).values()}
        for index in count():
            _, task = self.draw(["generated", seed, index], f"seed{seed}-{index}", taken)
            taken.add(task.request)
            yield task


def check_choice(mechanisms: Sequence[str], loads: Sequence[int]) -> None:
    for what, chosen, known in (("mechanism", mechanisms, MECHANISMS), ("load", loads, LOADS)):
        if not isinstance(chosen, list | tuple):
            raise EpisemError(f"Give `{what}s` as a list, such as {list(known[:2])}.")
        if strangers := [each for each in chosen if each not in known]:
            raise unknown(what, str(strangers[0]), map(str, known))
