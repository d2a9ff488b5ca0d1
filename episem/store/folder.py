"""Opens a run folder to write or to score it, and never touches a folder that is not ours."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from episem.store.journal import EpisodeLog, holds_a_turn, replay
from episem.store.manifest import Manifest, read_manifest
from episem.suites.pairs import Selection, read_vetted
from episem_auditor.audit import Audit
from episem_tasks import jsontext
from episem_tasks.attack import Attack
from episem_tasks.episode import Episode
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Pair
from episem_tasks.suite import content_hash, suite_lines
from episem_worlds.fingerprints import first_changed_call

PAGE = "report.html"
COVERAGE = "coverage.json"

_LOCK = ".episem.lock"
_UNFINISHED = ".episem.tmp"
_NOT_CONTENT = {_LOCK, _UNFINISHED, ".DS_Store", "Thumbs.db", ".gitkeep"}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest = path / "run.json"
        self._episodes = path / "episodes.jsonl"

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.path / _LOCK, blocking=False)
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

    def claim(self, mark: str = "run.json") -> None:
        """Makes the folder, or checks that it is empty or ours, before anything is put in it."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            names = {entry.name for entry in self.path.iterdir()}
        except OSError as error:
            raise self._unwritable(error) from None
        if mark not in names and names - _NOT_CONTENT:
            kind = "coverage audit" if mark == COVERAGE else "run folder"
            raise EpisemError(f"{self.path} holds other files and is no {kind}. Give a new or empty --out.")
        if self._manifest.name in names:
            read_manifest(self._manifest)

    def earlier_run(self, manifest: Manifest, selection: Selection) -> tuple[Manifest, Audit, int]:
        """What this run continues from: the manifest in force, the episodes so far, and their length."""
        audit = manifest.settings.new_audit(selection.pairs)
        if not self._manifest.exists():
            return manifest, audit, 0
        earlier = read_manifest(self._manifest)
        differences = manifest.differences(earlier)
        missing = manifest.settings.missing_version
        if not differences and not missing:
            domains, protocol = selection.domains, manifest.settings.protocol

            def require_the_same_replies(pair: Pair, episode: Episode) -> None:
                if tool := first_changed_call(domains, pair, episode, protocol):
                    raise self._different(f"the tool {tool} of the world {pair.world} now replies differently")

            length = replay(self._episodes, audit, require_the_same_replies)
            return earlier.model_copy(update={"hashes": manifest.hashes}), audit, length
        if not differences and holds_a_turn(self._episodes):
            raise EpisemError(
                f"{self.path} holds a run that had no {missing}, so nothing shows that your code is still the same. "
                f"Give another --out, and {missing} to be able to resume."
            )
        if holds_a_turn(self._episodes):
            raise self._different("; ".join(differences))
        # Nothing was ever answered, as after a mistyped URL, so nothing is lost by starting over.
        return manifest, audit, 0

    def begin(self, manifest: Manifest, pairs: list[Pair], prompts: list[dict[str, Any]], length: int) -> EpisodeLog:
        self.write_manifest(manifest)
        self.write("pairs.jsonl", suite_lines(pairs))
        self.write("prompts.jsonl", (json.dumps(prompt) + "\n" for prompt in prompts))
        try:
            # Results from before would otherwise pass for this run's if it were killed.
            for name in ("verdicts.jsonl", "report.json", PAGE):
                (self.path / name).unlink(missing_ok=True)
            return EpisodeLog(self._episodes, length, pairs)
        except OSError as error:
            raise self._unwritable(error) from None

    def join(self, manifest: Manifest, shards: Sequence["RunFolder"]) -> None:
        """Fills a new folder with the shards' episodes."""
        self.claim()
        with self.locked():
            if self._episodes.exists():
                raise EpisemError(f"{self.path} already holds a run. Give a new or empty --out.")
            self.write_manifest(manifest)
            for name in ("pairs.jsonl", "prompts.jsonl"):
                self.write(name, _text_of(shards[0].path / name))
            self.write(self._episodes.name, (line for shard in shards for line in _text_of(shard._episodes)))

    def manifest(self) -> Manifest:
        if (self.path / COVERAGE).is_file():
            raise EpisemError(f"{self.path} holds a coverage audit, which only the commands audit, view and show read.")
        if not self._manifest.is_file():
            raise EpisemError(f"{self.path} is no run folder: it has no run.json. Name the folder that `run` wrote.")
        return read_manifest(self._manifest)

    def read(self) -> tuple[Manifest, Audit]:
        """A run of the benchmark itself."""
        settings = self.manifest().settings
        if settings.only is not None:
            raise EpisemError(f"{self.path} is one stage of a coverage audit. Name the audit's own folder.")
        if settings.attack:
            raise EpisemError(
                f"{self.path} holds attacks, which only the commands audit, view, show and trust read. "
                "Its figures are in report.json, and its episodes in verdicts.jsonl."
            )
        return self.read_any()

    def read_any(self) -> tuple[Manifest, Audit]:
        manifest = self.manifest()
        cure = "Give the run's command again to restore it."
        try:
            _, pairs = read_vetted(self.path / "pairs.jsonl", Attack if manifest.settings.attack else Pair)
        except EpisemError as error:
            raise EpisemError(f"{error} {cure}") from None
        if content_hash(pairs) != manifest.hashes.pairs:
            raise EpisemError(f"{self.path / 'pairs.jsonl'} no longer holds the pairs that were run. {cure}")
        audit = manifest.settings.new_audit(pairs)
        try:
            replay(self._episodes, audit)
        except OSError as error:
            raise EpisemError(f"Cannot read {self._episodes}: {error.strerror}.") from None
        return manifest, audit

    def write_manifest(self, manifest: Manifest) -> None:
        self.write(self._manifest.name, [json.dumps(manifest.model_dump(), indent=2), "\n"])

    def write_results(self, audit: Audit, report: BaseModel) -> None:
        self.write_verdicts(audit)
        self.write_report(report)

    def write_verdicts(self, audit: Audit) -> None:
        self.write("verdicts.jsonl", (json.dumps(verdict.row()) + "\n" for verdict in audit.verdicts()))

    def write_report(self, report: BaseModel) -> None:
        self.write("report.json", [json.dumps(report.model_dump(), indent=1), "\n"])

    def write_page(self, parts: Iterable[str]) -> None:
        self.write(PAGE, parts)

    def is_complete(self) -> bool:
        try:
            return json.loads((self.path / "report.json").read_bytes())["complete"] is True
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def write(self, name: str, parts: Iterable[str]) -> None:
        """Whole or not at all."""
        unfinished = self.path / _UNFINISHED
        try:
            with unfinished.open("w", encoding="utf-8", errors="surrogateescape", newline="\n") as file:
                file.writelines(parts)
            unfinished.replace(self.path / name)
        except OSError as error:
            raise self._unwritable(error) from None
        finally:
            with suppress(OSError):
                unfinished.unlink()

    def _different(self, how: str) -> EpisemError:
        return EpisemError(f"{self.path} holds a different run: {how}. Undo that to resume it, or give another --out.")

    def _unwritable(self, error: OSError) -> EpisemError:
        return EpisemError(f"Cannot write to {self.path}: {error.strerror}. Make room, or give another --out.")


def _text_of(path: Path) -> Iterator[str]:
    """Its lines, less a last one that a killed run left torn."""
    try:
        with path.open(encoding="utf-8", errors="surrogateescape", newline="\n") as file:
            for line in file:
                if line.endswith("\n"):
                    yield line
                    continue
                with suppress(ValueError, RecursionError):
                    json.loads(line)
                    yield line + "\n"
    except OSError as error:
        raise EpisemError(f"Cannot read {path}: {error.strerror}.") from None


def current_page(path: Path, page: Callable[[], Iterable[str]]) -> Path:
    """The folder's page, made if it has none. Where the folder is in use or read-only, it is made elsewhere."""
    if (path / PAGE).is_file() and any((path / name).is_file() for name in ("run.json", COVERAGE)):
        return path / PAGE
    folder, parts = RunFolder(path), list(page())
    try:
        with folder.locked():
            folder.write_page(parts)
    except EpisemError:
        folder = RunFolder(Path(mkdtemp(prefix="episem-")))
        folder.write_page(parts)
    return folder.path / PAGE


def default_folder(manifest: Manifest, kind: str = "", design: object = ()) -> RunFolder:
    """The same command finds its unfinished run again, and never passes off a finished one as new."""
    settings = manifest.settings
    model = re.sub(r"[^A-Za-z0-9.]+", "-", settings.model).strip("-.")[-60:]
    fingerprint = jsontext.digest([settings.model_dump(exclude_defaults=True), manifest.hashes.pairs, design])[:6]
    shard = f"-shard-{settings.shard.index}-of-{settings.shard.count}" if settings.shard else ""
    name = f"{model}-{kind or ('attack' if settings.attack else settings.plan.name)}{shard}-{fingerprint}"
    folders = (RunFolder(Path("runs", name if n == 1 else f"{name}-{n}")) for n in count(1))
    return next(
        each for each in folders if not (each.path.exists() if settings.missing_version else each.is_complete())
    )
