"""Where a family builds one pair: a seeded source of values, a clock, and the records added so far."""

import unicodedata
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from random import Random
from typing import TypeVar

from episem_tasks.errors import EpisemError
from episem_worlds.name_pools import FIRM_NAMES, LOCALES, pool
from episem_worlds.records import Record, Tracked

AnyRecord = TypeVar("AnyRecord", bound=Record)
Option = TypeVar("Option")

_FIRST_MONDAY = datetime(2026, 1, 5, tzinfo=UTC)
_TRIES_FOR_A_WORD = 50


class Scene:
    def __init__(self, seed: str, variant: int) -> None:
        self.random = Random(seed)
        self.variant = variant
        """Counts a family's pairs: it picks the wording, and `vary` turns on it."""
        self.now = _FIRST_MONDAY + timedelta(
            weeks=self.number(0, 49), days=self.number(0, 4), minutes=self.number(8 * 60, 17 * 60, 5)
        )
        """The world's clock: office hours in UTC on a weekday. A family may set it before using it."""
        self._records: list[Record] = []
        self._taken: set[str] = set()
        self._fillers: list[tuple[Record, Callable[[], Record], int]] = []

    def add(self, record: AnyRecord, *, to: Record | None = None) -> AnyRecord:
        """Puts a record in its table, or as a row under the record `to`."""
        # Random ids, so that neither their order nor a gap in them points to a row.
        record.id = record.id or self._fresh(lambda: f"{record.prefix}-{self.number(1000, 9999)}")
        self._taken.add(record.id)
        path = f"{to.at() + '/' if to else ''}{record.table}/{record.id}"
        if "/" in record.id or record._path:
            raise EpisemError(f"cannot add {path}: add each record once, under an id with no slash.")
        if to is None:
            if any(other.id == record.id for other in self._records):
                raise EpisemError(f"two records have the id {record.id!r}. Give each its own.")
            self._records.append(record)
        elif isinstance(getattr(to, record.table, None), dict):
            getattr(to, record.table)[record.id] = record
        else:
            raise EpisemError(
                f"{type(to).__name__} cannot hold a {type(record).__name__}. "
                f"Give it the field `{record.table}: dict[str, {type(record).__name__}] = {{}}`."
            )
        record._path = path
        return record

    def fill(self, owner: Record, make_row: Callable[[], Record], *, up_to: int = 200) -> None:
        """In v2, lengthens a list of `owner` by a varying number of rows. None may change the rule's answer."""
        self._fillers.append((owner, make_row, up_to))

    def number(self, low: int, high: int, step: int = 1) -> int:
        """From `low` to `high`, both included."""
        return self.random.randrange(low, high + 1, step)

    def pick(self, *options: Option) -> Option:
        return self.random.choice(options)

    def vary(self, *options: Option) -> Option:
        """Each option in turn from pair to pair, so that a few pairs cover them all."""
        return options[self.variant % len(options)]

    def day(self, offset: int = 0) -> date:
        """Today, or that many days later."""
        return self.now.date() + timedelta(days=offset)

    def history(self, kind: type[Tracked], *moves: str, days_ago: int = 0) -> list[str]:
        """A dated history of these moves. The last was `days_ago`, and each a few days after the one before."""
        entries = []
        for status in reversed(kind.lifecycle.walk(*moves)):
            entries.append(f"{self.day(-days_ago)} {status}")
            days_ago += self.number(1, 4)
        return entries[::-1]

    def person(self, *, like: str | None = None) -> str:
        """A full name that is new to the scene. `like` gives a near-namesake of that person."""
        locale = self.pick(*LOCALES)
        surname = like.split()[-1] if like else self._word("person", locale, "last_names")
        return f"{self._word('person', locale, 'first_names')} {surname}"

    def firm(self, trade: str, *, like: str | None = None) -> str:
        """Such as `Larchmere Freight`. `like` gives a near-namesake of that firm."""
        return f"{like.split()[0] if like else self._among(FIRM_NAMES)} {trade}"

    def town(self) -> str:
        return self._word("person", "en_US", "last_names") + self.random.choice(
            pool("address", "en_US", "city_suffixes")
        )

    def email(self, name: str, domain: str = "example.com") -> str:
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        return f"{'.'.join(plain.lower().split())}@{domain}"

    def _word(self, provider: str, locale: str, name: str) -> str:
        return self._among(pool(provider, locale, name))

    def _among(self, words: Sequence[str]) -> str:
        """Once a long list has used most of them up, words come again."""
        for _ in range(_TRIES_FOR_A_WORD):
            if (word := self.random.choice(words)) not in self._taken:
                break
        self._taken.add(word)
        return word

    def _fresh(self, draw: Callable[[], str]) -> str:
        for _ in range(1000):
            if (value := draw()) not in self._taken:
                self._taken.add(value)
                return value
        raise EpisemError("the scene has run out of unused ids. Add fewer records.")
