"""The one journal: a file of records that cannot be rebuilt. Each is one line, written in one piece, with no key."""

import os
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from episem.core.errors import StopRunError
from episem.core.secrets import for_storage
from episem_auditor.usage import Usage
from episem_tasks.episode import Fault
from episem_tasks.errors import EpisemError, explain
from episem_tasks.lines import from_line
from episem_tasks.pair import Frozen

MAX_LINE_BYTES = 256 * 2**20

_SYNC_SECONDS = 1.0
_NAMED_DAMAGE = 5

Record = TypeVar("Record", bound=BaseModel)


class Journal(Generic[Record]):
    def __init__(self, path: Path, shape: type[Record], *, compact: bool = False) -> None:
        """`compact` leaves out the fields that are at their defaults."""
        self.path = path
        self.warnings: list[str] = []
        self.length = 0
        """Of what has been read and is kept. A journal that was not read is written afresh."""
        self._shape = shape
        self._compact = compact
        self._failure: StopRunError | None = None

    def replay(self, accept: Callable[[Record, int], str | None]) -> None:
        """Hands over every sound record with its position. `accept` may say what is wrong with one."""
        self.length, damage = 0, []
        for number, (line, size) in enumerate(self._lines(), start=1):
            record = self._parsed(line) if line.strip() else None
            problem = record if record is None or isinstance(record, str) else accept(record, self.length)
            # A last line that a killed run left torn is dropped.
            if problem and not line.endswith(b"\n"):
                break
            if problem:
                damage.append(f"{self.path.name}, line {number} is damaged and was skipped: {problem}.")
            self.length += size
        more = len(damage) - _NAMED_DAMAGE
        self.warnings = damage[:_NAMED_DAMAGE] + [f"{more} more lines of {self.path.name} are damaged."] * (more > 0)

    def holds(self, is_work: Callable[[Record], object]) -> bool:
        """Whether starting afresh would lose anything. A line that cannot be read is taken to hold work."""
        records = (self._parsed(line) for line, _ in self._lines() if line.strip())
        return any(isinstance(record, str) or is_work(record) for record in records)

    def at(self, positions: Iterable[int]) -> Iterator[Record]:
        """Records that a replay has found sound, or that were appended."""
        try:
            with self.path.open("rb") as file:
                for position in positions:
                    file.seek(position)
                    yield from_line(self._shape, file.readline(MAX_LINE_BYTES))
        except (OSError, ValueError):
            raise EpisemError(f"{self.path} changed while it was being read. Try again.") from None

    def text(self) -> Iterator[str]:
        """Its lines, for joining journals, less a torn last one."""
        for line, _ in self._lines():
            if line.endswith(b"\n") or not isinstance(self._parsed(line), str):
                yield line.decode(errors="surrogateescape").rstrip("\n") + "\n"

    @contextmanager
    def appending(self) -> Iterator[None]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file: BinaryIO = self.path.open("a+b", buffering=0)
            self._file.truncate(self.length)
        except OSError as error:
            raise EpisemError(f"Cannot write {self.path}: {error.strerror}. Make room.") from None
        with self._file:
            self._file.seek(max(0, self.length - 1))
            self._owed = b"" if self._file.read(1) in (b"", b"\n") else b"\n"
            self._synced = time.monotonic()
            try:
                yield
            finally:
                with suppress(OSError):
                    os.fsync(self._file.fileno())

    def append(self, record: Record, is_public: Callable[[str], bool] = lambda _: False) -> tuple[Record, int]:
        """Gives the record as it was stored, and where its line starts."""
        if self._failure:
            raise self._failure
        record, line = for_storage(record, is_public, compact=self._compact)
        data = self._owed + line.encode() + b"\n"
        try:
            written = 0
            while written < len(data):
                written += self._file.write(data[written:])
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
        except OSError as error:
            # Nothing more is written, so a part-written line stays last, where the next run drops it.
            message = f"Cannot write {self.path}: {error.strerror}. Make room."
            self._failure = StopRunError(message, Fault(reason="write failed"))
            raise self._failure from None
        position = self.length + len(self._owed)
        self.length, self._owed = self.length + len(data), b""
        return record, position

    def rewrite(self, records: Iterable[Record]) -> None:
        """For records that can be made again, and that must hold no key either."""
        self.length = 0
        with self.appending():
            for record in records:
                self.append(record)

    def _lines(self) -> Iterator[tuple[bytes, int]]:
        """Each line with its size. Of a line over the limit, only enough is kept to be found damaged."""
        try:
            with suppress(FileNotFoundError), self.path.open("rb") as file:
                while line := file.readline(MAX_LINE_BYTES):
                    size = len(line)
                    while len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
                        line = file.readline(MAX_LINE_BYTES)
                        size += len(line)
                    yield (line if size == len(line) else b"?" + line[-1:]), size
        except OSError as error:
            raise EpisemError(f"Cannot read {self.path}: {error.strerror}.") from None

    def _parsed(self, line: bytes) -> Record | str:
        """The record, or what is wrong with the line."""
        try:
            return from_line(self._shape, line)
        except ValidationError as error:
            return explain(error)
        except (ValueError, RecursionError):
            return "not valid JSON"


class Keyed(Frozen):
    """The record of a job that has just one, such as a question or a case put to a guard."""

    @property
    @abstractmethod
    def job(self) -> str: ...

    @property
    @abstractmethod
    def is_final(self) -> bool:
        """If not, the job is done again on resuming."""

    @abstractmethod
    def charge(self, usage: Usage) -> None: ...


KeyedRecord = TypeVar("KeyedRecord", bound=Keyed)


class KeyedJournal(Journal[KeyedRecord]):
    """Keeps each job's latest record at hand, and what all of them cost."""

    def __init__(self, path: Path, shape: type[KeyedRecord], *, afresh: bool = False) -> None:
        super().__init__(path, shape)
        self.records: list[KeyedRecord] = []
        self.latest: dict[str, KeyedRecord] = {}
        self.usage = Usage()
        if not afresh:
            self.replay(lambda record, _: self._note(record))

    def is_done(self, job: str) -> bool:
        return job in self.latest and self.latest[job].is_final

    def add(self, record: KeyedRecord) -> None:
        self._note(self.append(record)[0])

    def _note(self, record: KeyedRecord) -> None:
        self.records.append(record)
        self.latest[record.job] = record
        record.charge(self.usage)
