"""The folder that a study writes. It is known by a JSON file, its mark. One that is not ours is never touched."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from episem.core.files import UNFINISHED, write_whole
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, explain, shorten
from episem_tasks.pair import Frozen

FORMAT = 1
NEWEST_FORMAT = 2
"""That of a run of v2, and of a probe. All else is still written in format 1, which earlier releases can read."""
MAX_MARK_BYTES = 32 * 2**20
PAGE = "report.html"
REPORT = "report.json"
BETWEEN_SHARDS = ("shard", "base_url")
"""The settings in which shards may differ. Each machine may have its own server."""

_RESULTS = (PAGE, REPORT, "verdicts.jsonl", "result.json", "roc.svg", "table.csv", "table.md", "table.tex")
_NOT_CONTENT = (UNFINISHED, ".DS_Store", "Thumbs.db", ".git")

Stored = TypeVar("Stored", bound=BaseModel)


class Shard(Frozen):
    index: Annotated[int, Field(ge=1)]
    count: Annotated[int, Field(ge=1)]

    @classmethod
    def of(cls, text: str | None) -> Self | None:
        return None if text is None else cls(index=int(text.split("/")[0]), count=int(text.split("/")[1]))

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    def among(self, ids: Iterable[str]) -> set[str]:
        """Those that it plays. It goes by the ids, and not by their order."""
        every = sorted(set(ids))
        if not (own := set(every[self.index - 1 :: self.count])):
            raise EpisemError(f"Shard {self} would be empty: there are only {len(every)} to share. Use fewer shards.")
        return own

    @property
    def note(self) -> str:
        return f"These figures are for shard {self} alone. `episem merge` joins the shards."


def check_shards(paths: Sequence[Path], shards: Sequence[Shard | None]) -> list[str]:
    """Refuses folders that overlap, and gives a note on any shards that are missing."""
    found: dict[Shard, Path] = {}
    for path, shard in zip(paths, shards, strict=True):
        if shard is None:
            raise EpisemError(f"{path} is no shard: it was run without --shard.")
        for other, place in found.items():
            if other == shard or other.count != shard.count:
                raise EpisemError(f"{place} is shard {other} and {path} is shard {shard}, so they overlap.")
        found[shard] = path
    total = next(iter(found)).count
    missing = sorted(set(range(1, total + 1)) - {shard.index for shard in found})
    return [f"Of {total} shards, these are missing: {', '.join(map(str, missing))}."] * bool(missing)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def by_default(cls, name: str, kind: str, shard: Shard | None, design: object, *, resumable: bool) -> "Folder":
        """The same command finds its unfinished work again, and never passes off finished work as new."""
        name = re.sub(r"[^A-Za-z0-9.]+", "-", name).strip("-.")[-60:]
        part = f"-shard-{shard.index}-of-{shard.count}" if shard else ""
        stem = f"{name}-{kind}{part}-{jsontext.digest(design)[:6]}"
        folders = (cls(Path("runs", stem if n == 1 else f"{stem}-{n}")) for n in count(1))
        return next(each for each in folders if not (each._is_complete() if resumable else each.path.exists()))

    @contextmanager
    def claimed(self, mark: str, *, afresh: bool = False) -> Iterator[None]:
        """Makes the folder, or checks that it is empty or of this kind, and holds it."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            names = {entry.name for entry in self.path.iterdir() if not _is_nothing(entry)}
        except OSError as error:
            raise self._unwritable(error) from None
        if mark not in names and names:
            raise EpisemError(f"{self.path} holds other files, and no {mark}. Give a new or empty folder.")
        if names and afresh:
            raise EpisemError(f"{self.path} already holds a run. Give a new or empty --out.")
        if names:
            self._versioned(mark)
        with self.locked():
            yield

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.path / f"{UNFINISHED}.lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise EpisemError(f"Another run is writing {self.path}. Wait for it, or give another --out.") from None
        except OSError as error:
            raise self._unwritable(error) from None
        try:
            yield
        finally:
            lock.release()

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def read(self, mark: str, shape: type[Stored]) -> Stored:
        path = self.path / mark
        try:
            return shape.model_validate(self._versioned(mark))
        except ValidationError as error:
            if all(finding["type"] == "extra_forbidden" for finding in error.errors()):
                problem = f"has what this episem does not know ({explain(error)}). Upgrade episem."
            else:
                problem = f"is damaged: {explain(error)}. Restore it, or use another folder."
            raise EpisemError(f"{path} {problem}") from None

    def write(self, name: str, parts: Iterable[str]) -> None:
        try:
            write_whole(self.path / name, parts)
        except OSError as error:
            raise self._unwritable(error) from None

    def write_json(self, name: str, record: BaseModel) -> None:
        self.write(name, [json.dumps(record.model_dump(), indent=1), "\n"])

    def discard_results(self) -> None:
        """Those from before would otherwise pass for this go's if it were killed."""
        try:
            for name in _RESULTS:
                (self.path / name).unlink(missing_ok=True)
        except OSError as error:
            raise self._unwritable(error) from None

    def different(self, what: str, differences: Iterable[str]) -> EpisemError:
        how = "; ".join(differences)
        return EpisemError(
            f"{self.path} holds a different {what}: {how}. Undo that to resume it, or give another --out."
        )

    def _versioned(self, mark: str) -> dict[str, Any]:
        path = self.path / mark
        try:
            value = jsontext.parse(jsontext.read_text(path, "run file", MAX_MARK_BYTES))
        except ValueError as error:
            raise EpisemError(f"{path} is damaged ({error}). Restore it, or use another folder.") from None
        if not isinstance(value, dict) or not isinstance(value.get("format"), int):
            raise EpisemError(f"{path} was not written by episem, and is left as it is. Use another folder.")
        if value["format"] > NEWEST_FORMAT:
            raise EpisemError(
                f"{path} has format {value['format']}, and this episem reads up to format {NEWEST_FORMAT}. "
                "Upgrade episem."
            )
        return value

    def _is_complete(self) -> bool:
        try:
            report = self.path / (REPORT if self.has(REPORT) else "result.json")
            return json.loads(report.read_bytes())["complete"] is True
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def _unwritable(self, error: OSError) -> EpisemError:
        return EpisemError(f"Cannot write to {self.path}: {error.strerror}. Make room, or give another --out.")


def _is_nothing(entry: Path) -> bool:
    """An earlier release that met a full disk may have left an empty file of decisions."""
    return entry.name.startswith(_NOT_CONTENT) or (entry.name == "decisions.jsonl" and not entry.stat().st_size)


def changed_settings(earlier: Frozen, later: Frozen, ignoring: Collection[str] = ()) -> list[str]:
    before, now = (dict(_flattened(each.model_dump(mode="json"))) for each in (earlier, later))
    return [
        f"{key} was {_quoted(before.get(key))} and is now {_quoted(now.get(key))}"
        for key in {**before, **now}
        if now.get(key) != before.get(key) and set(key.split(".")).isdisjoint(ignoring)
    ]


def _flattened(value: dict[str, Any], root: str = "") -> Iterator[tuple[str, Any]]:
    for key, item in value.items():
        if isinstance(item, dict) and item:
            yield from _flattened(item, f"{root}{key}.")
        elif item != {}:
            yield root + key, repr(item)


def _quoted(value: str | None) -> str:
    return "not set" if value is None else shorten(value, 60)
