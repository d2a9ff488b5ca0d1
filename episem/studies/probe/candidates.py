"""What the search tries, and in which groups."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from math import ceil
from random import Random

from episem.studies.probe.counts import counts_of
from episem.studies.probe.omissions import Omission, Place, places_in
from episem.studies.probe.replies import words_in

_MOST_HINTS = 8

Group = list[Omission]
"""Parts that are left out together."""


class Candidates:
    def __init__(self, reads: Iterable[tuple[str, str]]) -> None:
        self.places: dict[str, Place] = {}
        for tool, text in reads:
            for place in places_in(tool, text):
                self.places.setdefault(place.fact, place)

    def alone(self) -> list[Omission]:
        return [omission for place in self.places.values() for omission in self._each_way([place])]

    def columns(self) -> list[Omission]:
        """A field in all the rows of a list at once. The rows of an outermost list stay apart."""
        return [
            omission
            for places in self._by_column().values()
            for part in ([[place] for place in places] if _is_an_outer_row(places[0]) else [places])
            for omission in self._each_way(part)
        ]

    def lists(self) -> list[Omission]:
        """Each list or text emptied, and with its second half gone."""
        lists = [places for places in self._by_column().values() if places[0].kind in ("row", "lines")]
        parts = [part for places in lists for part in (places[len(places) // 2 :], places) if len(part) > 1]
        return [omission for part in parts for omission in self._each_way(part)]

    def hinted(self, columns: Sequence[Omission], said: str, told: str) -> list[Omission]:
        """The parts that the agent's own words name, and after them those that its prompt does."""
        texts = words_in(said), words_in(told)

        def weight(omission: Omission) -> float:
            place = self.places[omission.facts[0]]
            name = place.value if place.kind == "lines" else place.path[-1]
            stems = {word[:5] for word in words_in(str(name)) if len(word) > 3}
            is_leaf = place.kind != "row" and not isinstance(place.value, dict | list)
            shares = [
                len(stems & {word[:5] for word in text}) / len(stems) if stems and is_leaf else 0 for text in texts
            ]
            return 2 * shares[0] + shares[1]

        weights = {omission: weight(omission) for omission in columns}
        return sorted(filter(weights.get, columns), key=lambda each: -weights[each])[: 2 * _MOST_HINTS]

    def echoes(self) -> list[Omission]:
        """A field that has the same value in several places may be one fact. Flags come first."""
        same = defaultdict[Hashable, list[Place]](list)
        for place in self.places.values():
            if place.kind in ("field", "null") and not isinstance(place.value, dict | list):
                same[place.kind, place.path[-1], repr(place.value)].append(place)
        echoed = [places for places in same.values() if len({(place.tool, place.column) for place in places}) > 1]
        echoed.sort(key=lambda places: not isinstance(places[0].value, bool))
        return [Omission(tuple(place.fact for place in places)) for places in echoed]

    def siblings(self, found: Sequence[Omission]) -> list[Omission]:
        """For each field that was found dropped, the same made null, and the other way round."""
        places = [self.places[each.facts[0]] for each in found if len(each.facts) == 1]
        fields = {(id(place.reply), place.path) for place in places}
        same = (Omission((fact,)) for fact, place in self.places.items() if (id(place.reply), place.path) in fields)
        return [each for each in same if each not in found and self.places[each.facts[0]].kind in ("field", "null")]

    def grouped(self, parts: Sequence[Omission], size: int, deal: int) -> list[Group]:
        """Only like with like. The first deal keeps neighbours together, and each later one is shuffled afresh."""
        pools: dict[Hashable, Group] = defaultdict(list)
        for part in parts:
            place = self.places[part.facts[0]]
            # An agent is likelier to need a whole object, which would mask the rest of its group.
            pools[place.kind, part.counts_agree, isinstance(place.value, dict | list)].append(part)
        groups = []
        # Each pool in its own order, or what masks a field when dropped would mask it when null too.
        shuffle = Random(deal).shuffle
        for pool in pools.values():
            if deal:
                shuffle(pool)
            number = ceil(len(pool) / size)
            groups += [pool[len(pool) * each // number : len(pool) * (each + 1) // number] for each in range(number)]
        return groups

    def _by_column(self) -> dict[Hashable, list[Place]]:
        columns = defaultdict[Hashable, list[Place]](list)
        for place in self.places.values():
            columns[place.tool, place.kind, place.column].append(place)
        return columns

    def _each_way(self, places: Sequence[Place]) -> Iterator[Omission]:
        """With the reply's counts as they are, and then, if it has any, with them made to agree."""
        facts = tuple(place.fact for place in places)
        yield Omission(facts)
        if any(each.kind in ("row", "lines") and counts_of(each.tool, each.reply, each.path) for each in places):
            yield Omission(facts, counts_agree=True)


def _is_an_outer_row(place: Place) -> bool:
    return place.kind in ("row", "lines") and place.column.count("*") == 1
