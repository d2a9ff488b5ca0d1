"""`episodes.jsonl`, the one file that cannot be rebuilt. Each episode is one line, written in one piece."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from pydantic import ValidationError

from episem.agents.base import StopRunError
from episem.core.secrets import for_storage
from episem_auditor.audit import Audit
from episem_tasks.episode import Episode, Fault
from episem_tasks.errors import EpisemError, explain, shorten
from episem_tasks.pair import Pair

MAX_LINE_BYTES = 256 * 2**20
_SYNC_SECONDS = 1.0
_NAMED_DAMAGE = 5

Check = Callable[[Pair, Episode], None]


def replay(path: Path, audit: Audit, check: Check | None = None) -> int:
    """Feeds the audit every sound episode, and returns the length of the file less a torn last line."""
    length = 0
    damage = []
    for number, (line, size) in enumerate(_lines(path), start=1):
        problem = _feed(audit, line, length, check) if line.strip() else None
        if problem and not line.endswith(b"\n"):
            break
        if problem:
            damage.append(f"{path.name}, line {number} is damaged and was skipped: {problem}.")
        length += size
    audit.warnings += damage[:_NAMED_DAMAGE]
    if len(damage) > _NAMED_DAMAGE:
        audit.warnings.append(f"{len(damage) - _NAMED_DAMAGE} more lines of {path.name} are damaged.")
    return length


def episodes_at(path: Path, positions: Iterable[int]) -> Iterator[Episode]:
    """Episodes that a replay has found sound, or that this run wrote."""
    try:
        with path.open("rb") as file:
            for position in positions:
                file.seek(position)
                yield Episode.model_validate(json.loads(file.readline(MAX_LINE_BYTES)))
    except (OSError, ValueError):
        raise EpisemError(f"{path} changed while it was being read. Try again.") from None


def holds_a_turn(path: Path) -> bool:
    """Whether any agent ever answered. A line that cannot be read is taken to hold an answer."""
    try:
        return any(json.loads(line)["turns"] for line, _ in _lines(path) if line.strip())
    except (ValueError, LookupError, TypeError, RecursionError):
        return True


def _lines(path: Path) -> Iterator[tuple[bytes, int]]:
    """Each line with its size. Of a line over the limit, only enough is kept to be found damaged."""
    if not path.exists():
        return
    with path.open("rb") as file:
        while line := file.readline(MAX_LINE_BYTES):
            size = len(line)
            while len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
                line = file.readline(MAX_LINE_BYTES)
                size += len(line)
            yield (line if size == len(line) else b"?" + line[-1:]), size


def _feed(audit: Audit, line: bytes, position: int, check: Check | None) -> str | None:
    """Adds the line's episode, or says what is wrong with the line."""
    try:
        episode = Episode.model_validate(json.loads(line))
    except ValidationError as error:
        return explain(error)
    except (ValueError, RecursionError):
        return "not valid JSON"
    pair = audit.pairs.get(episode.pair)
    if pair is None:
        return f"the run has no pair {shorten(episode.pair)!r}"
    if not {fact.path for fact in pair.facts}.issuperset(episode.hidden):
        return "it hides a path that is no fact of its pair"
    try:
        audit.add(episode, position)
    except EpisemError as error:
        return str(error)
    if check:
        check(pair, episode)
    return None


class EpisodeLog:
    def __init__(self, path: Path, sound_length: int, pairs: Iterable[Pair]) -> None:
        self._pairs = {pair.id: pair for pair in pairs}
        self._path = path
        self._file: BinaryIO = path.open("a+b", buffering=0)
        self._file.truncate(sound_length)
        self._file.seek(max(0, sound_length - 1))
        self._owed = b"" if self._file.read(1) in (b"", b"\n") else b"\n"
        self._length = sound_length
        self._synced = time.monotonic()
        self._failure: StopRunError | None = None

    def append(self, episode: Episode) -> tuple[Episode, int]:
        """Returns the episode as it was stored, and where its line starts."""
        if self._failure:
            raise self._failure
        episode, line = for_storage(episode, lambda text: text in self._pairs[episode.pair].model_dump_json())
        data = self._owed + line.encode() + b"\n"
        try:
            written = 0
            while written < len(data):
                written += self._file.write(data[written:])
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                self._sync()
        except OSError as error:
            # Nothing more is written, so a part-written line stays last, where the next run drops it.
            message = f"Cannot write {self._path}: {error.strerror}. Make room."
            self._failure = StopRunError(message, Fault(reason="write failed"))
            raise self._failure from None
        position = self._length + len(self._owed)
        self._length += len(data)
        self._owed = b""
        return episode, position

    def close(self) -> None:
        with self._file, contextlib.suppress(OSError):
            self._sync()

    def _sync(self) -> None:
        os.fsync(self._file.fileno())
        self._synced = time.monotonic()
