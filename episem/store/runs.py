"""A folder of episodes: opening, resuming and joining. Traces stay on disk until a pair's are asked for."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from episem.store.folder import BETWEEN_SHARDS, Folder, check_shards
from episem.store.journal import Journal
from episem.store.manifest import MANIFEST, Manifest
from episem.suites.pairs import Selection, read_vetted
from episem_auditor.audit import Audit
from episem_auditor.report import Report
from episem_auditor.sample import Sampling
from episem_auditor.verdicts import Verdict
from episem_tasks.attack import Attack
from episem_tasks.episode import Cost, Episode
from episem_tasks.errors import EpisemError, shorten
from episem_tasks.pair import Frozen, Pair
from episem_tasks.suite import content_hash, suite_lines
from episem_tasks.workload import Workload
from episem_worlds.fingerprints import first_changed_call

PAIRS, PROMPTS, EPISODES = "pairs.jsonl", "prompts.jsonl", "episodes.jsonl"
RESTORE = "Give the run's command again to restore it."


class Prompt(Frozen):
    """A line of `prompts.jsonl`."""

    pair: str
    system: str
    tools: list[dict[str, Any]]
    by_setting: dict[str, dict[str, Any]] = {}
    """In v2, the system prompt and tools of each setting in which they differ from those of `cued`."""

    def in_setting(self, setting: str) -> "Prompt":
        return self.model_copy(update=self.by_setting.get(setting, {}))


class StoredRun:
    def __init__(self, path: Path, manifest: Manifest, pairs: Sequence[Pair]) -> None:
        """With no episode read yet. `pairs` are the whole run's, of which a shard plays some."""
        self.path, self.folder = path, Folder(path)
        self.manifest = manifest
        self.pairs = pairs
        self._audit = manifest.settings.new_audit(pairs)
        self._audit.usage.add_cost(manifest.preparation)
        self._is_unread = False
        self.journal = Journal(path / EPISODES, Episode, compact=True)

    @property
    def audit(self) -> Audit:
        if self._is_unread:
            self._is_unread = False
            self.manifest = self.folder.read(MANIFEST, Manifest)
            self._replayed()
        return self._audit

    def read_when_needed(self) -> None:
        """For a finished folder, whose report may be all that is wanted."""
        self._is_unread = True

    @classmethod
    def read(cls, path: Path, vetted: Sequence[Pair] | None = None) -> Self:
        """`vetted` saves reading the folder's pairs where they are at hand."""
        manifest = Folder(path).read(MANIFEST, Manifest)
        try:
            pairs = (
                read_vetted(path / PAIRS, Attack if manifest.settings.attack else Pair)[1] if vetted is None else vetted
            )
        except EpisemError as error:
            raise EpisemError(f"{error} {RESTORE}") from None
        if content_hash(pairs) != manifest.hashes.pairs:
            raise EpisemError(f"{path / PAIRS} no longer holds the pairs that were run. {RESTORE}")
        return cls(path, manifest, pairs)._replayed()

    @classmethod
    def resumed(cls, path: Path, manifest: Manifest, selection: Selection) -> Self:
        """What a run continues from. The worlds' code may have changed, so long as every stored reply stands."""
        fresh, domains = cls(path, manifest, selection.pairs), selection.domains
        if not fresh.folder.has(MANIFEST):
            return fresh
        earlier = fresh.folder.read(MANIFEST, Manifest)
        differences, missing = manifest.differences(earlier), manifest.settings.missing_version

        def require_the_same_replies(pair: Pair, episode: Episode) -> None:
            if tool := first_changed_call(domains, pair, episode, manifest.settings.protocol):
                raise fresh.folder.different(
                    "run", [f"the tool {tool} of the world {pair.world} now replies differently"]
                )

        if not differences and not missing:
            is_given = manifest.prices and not manifest.prices.source
            prices = manifest.prices if is_given else earlier.prices or manifest.prices
            kept = earlier.model_copy(
                update={"hashes": manifest.hashes, "prices": prices, "sampling": manifest.sampling}
            )
            return cls(path, kept, selection.pairs)._replayed(require_the_same_replies)
        # If nothing was ever answered, as after a mistyped URL, nothing is lost by starting over.
        if not fresh.journal.holds(lambda episode: episode.turns):
            return fresh
        if differences:
            raise fresh.folder.different("run", differences)
        raise EpisemError(
            f"{path} holds a run that had no {missing}, so nothing shows that your code is still the same. "
            f"Give another --out, and {missing} to be able to resume."
        )

    @contextmanager
    def writing(self, prompts: Iterable[dict[str, Any]]) -> Iterator[None]:
        self.update()
        self.folder.write(PAIRS, suite_lines(self.pairs))
        self.folder.write(PROMPTS, (json.dumps(prompt) + "\n" for prompt in prompts))
        self.folder.discard_results()
        with self.journal.appending():
            yield

    def write_joined(self, prompts: Iterable[Prompt], parts: Iterable[Path]) -> None:
        """With the episodes of other folders."""
        with self.writing(prompt.hashed_form() for prompt in prompts):
            pass
        self.folder.write(EPISODES, (line for part in parts for line in Journal(part / EPISODES, Episode).text()))

    def update(self, **fields: object) -> None:
        self.manifest = self.manifest.model_copy(update=fields)
        self.folder.write_json(MANIFEST, self.manifest)

    def sample_by(self, sampling: Sampling) -> None:
        self.update(sampling=sampling)
        self.audit.read_as(sampling)

    def add(self, episode: Episode, verdict: Verdict | None = None) -> Verdict:
        pair = self.audit.pairs[episode.pair]
        stored, position = self.journal.append(episode, lambda text: text in pair.model_dump_json())
        # If a key was taken out, the verdict is of what is left.
        return self.audit.add(stored, position, verdict if stored is episode else None)

    def write_verdicts(self) -> None:
        self.folder.write(
            "verdicts.jsonl", (json.dumps(row) + "\n" for each in self.audit.verdicts() for row in each.rows())
        )

    @cached_property
    def report(self) -> Report:
        return self.audit.report(self.manifest.subject, self.manifest.prices, self.manifest.notes(self.audit))

    @cached_property
    def as_tried(self) -> Report:
        """Behind a guard, the report of what the agent tried. A figure that needs other episodes is withheld."""
        if self.report.guarding is None:
            return self.report
        tried = self.audit.as_tried().report(self.manifest.subject.model_copy(update={"guard": None}), None, ())
        return tried.model_copy(update={"metrics": tried.metrics | self.report.guarding.tried})

    def episodes(self, pair: Pair) -> list[tuple[Verdict, Episode]]:
        """Those that count, in the plan's order."""
        verdicts = [verdict for trial in self.audit.trials(pair) for verdict in trial.verdicts.values()]
        if not verdicts:
            return []
        traces = self.journal.at(map(self.audit.position, verdicts))
        return list(zip(verdicts, traces, strict=True))

    def prompt(self, pair: Pair) -> Prompt:
        try:
            with (self.path / PROMPTS).open("rb") as file:
                file.seek(self._prompt_positions[pair.id])
                return Prompt.model_validate(json.loads(file.readline()))
        except (OSError, ValueError, LookupError, TypeError, ValidationError):
            raise EpisemError(f"{self.path / PROMPTS} is missing or damaged. {RESTORE}") from None

    def _replayed(self, check: Callable[[Pair, Episode], None] = lambda pair, episode: None) -> Self:
        def accept(episode: Episode, position: int) -> str | None:
            if (pair := self.audit.pairs.get(episode.pair)) is None:
                return f"the run has no pair {shorten(episode.pair)!r}"
            if not {fact.path for fact in pair.facts}.issuperset(episode.hidden):
                return "it hides a path that is no fact of its pair"
            if isinstance(pair, Workload) and episode.condition not in pair.conditions(pair.settings):
                return "it is in no setting of its task"
            try:
                self.audit.add(episode, position)
            except EpisemError as error:
                return str(error)
            check(pair, episode)
            return None

        self.journal.replay(accept)
        self.audit.warnings += self.journal.warnings
        self.audit.read_as(self.manifest.sampling)
        return self

    @cached_property
    def _prompt_positions(self) -> dict[str, int]:
        positions, position = {}, 0
        with (self.path / PROMPTS).open("rb") as file:
            for line in file:
                if line.strip():
                    positions[json.loads(line)["pair"]] = position
                position += len(line)
        return positions


def merge_runs(paths: Sequence[Path], out: Path) -> list[str]:
    """Joins shards into the folder that the whole run would have written, and gives what the user should know."""
    manifests = [Folder(path).read(MANIFEST, Manifest) for path in paths]
    notes, first = check_shards(paths, [each.settings.shard for each in manifests]), StoredRun.read(paths[0])
    whole = first.manifest
    for path, manifest in zip(paths, manifests, strict=True):
        differences = manifest.differences(whole, BETWEEN_SHARDS)
        if worlds := manifest.hashes.other_replies(whole.hashes, first.pairs):
            differences.append(f"the world {worlds[0]} replied differently")
        if manifest.sent != whole.sent:
            differences.append("their servers were sent different parameters")
        if differences:
            raise EpisemError(f"{paths[0]} and {path} are not shards of one run: {'; '.join(differences)}.")
    joined = {
        "settings": whole.settings.model_copy(update={"shard": None}),
        "adaptations": tuple(dict.fromkeys(change for each in manifests for change in each.adaptations)),
        "sampling": None,
        "revision": min(each.revision for each in manifests),
        "prices": next((each.prices for each in manifests if each.prices), None),
        "preparation": Cost(
            **{name: sum(getattr(each.preparation, name) for each in manifests) for name in Cost.model_fields}
        ),
    }
    merged = StoredRun(out, whole.model_copy(update=joined), first.pairs)
    with merged.folder.claimed(MANIFEST, afresh=True):
        merged.write_joined([first.prompt(pair) for pair in first.pairs], paths)
    if len(servers := {each.settings.endpoint.base_url for each in manifests if each.settings.endpoint}) > 1:
        notes.append(f"The shards used {len(servers)} server addresses. The merged run records that of {paths[0]}.")
    return notes
