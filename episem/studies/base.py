"""What a study must say, and what it gets in return.

A `Study` plays jobs into a folder. With them go resuming, budgets, workers, key removal and `--dry-run`.
Its `Results` read that folder, and give `audit`, `view`, `show`, `export`, `compare`, `merge` and gates.
"""

import gc
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from episem.core.errors import StopRunError
from episem.models.connection import Connection
from episem.reporting.junit import Check
from episem.reporting.tables import Cell
from episem.runner.forecast import Forecast
from episem.runner.gates import Competence, Gate, GateResult, Scale
from episem.runner.progress import Watcher
from episem.store.folder import PAGE, REPORT, Folder
from episem_auditor.report import Estimate, Sampled, estimate_over
from episem_tasks.errors import EpisemError

Figures = dict[str, Estimate]


class Unit(NamedTuple):
    """A pair, case or trace, as two folders are compared on it."""

    family: str
    content: object
    """Equal only where the two were given the same task."""
    values: Mapping[str, float]
    lost: Collection[str]
    """The metrics that faults kept it out of."""
    unsampled: Collection[str] = ()
    """Those whose sample it is not in."""

    @classmethod
    def of(cls, family: str, content: object, values: Mapping[str, float | None]) -> Self:
        known = {name: float(value) for name, value in values.items() if value is not None}
        return cls(family, content, known, values.keys() - known.keys())


class Results(ABC):
    what: ClassVar[str]
    """Such as "a coverage audit"."""
    unit: str
    definitions: ClassVar[Mapping[str, Scale]]
    """Of its metrics."""
    competence: ClassVar[Competence]
    ranked_by: ClassVar[tuple[str, ...]]
    shown: tuple[str, ...]
    """The metrics of a leaderboard."""
    pooled: ClassVar[tuple[str, ...]] = ()
    """The metrics that are no mean over units, and so have no paired change."""

    folder: Folder
    report: Any
    """A pydantic model, with `complete` and `warnings` among its fields."""
    name: str
    """Of what was tested."""
    scripted = False
    stopped = ""
    """Why the work ended early, if it did."""

    @classmethod
    def holds(cls, folder: Folder) -> bool:
        """For kinds that share a mark."""
        return True

    @classmethod
    @abstractmethod
    def read(cls, path: Path) -> Self: ...

    @classmethod
    @abstractmethod
    def merge(cls, paths: Sequence[Path], out: Path) -> list[str]:
        """Joins shards, and gives what the user should know."""

    @abstractmethod
    def units(self) -> dict[str, Unit]: ...

    @abstractmethod
    def rows(self) -> Iterator[dict[str, Cell]]:
        """One for each episode, case or trace."""

    @abstractmethod
    def print_summary(self) -> None: ...

    @abstractmethod
    def page(self) -> Iterable[str]: ...

    @abstractmethod
    def show(self, unit: str, setting: int | None, as_json: bool) -> None: ...

    @property
    @abstractmethod
    def caption(self) -> str: ...

    @property
    def metrics(self) -> Figures:
        figures: Figures = self.report.metrics
        return figures

    @property
    def sample(self) -> Sampled | None:
        return getattr(self.report, "sample", None)

    @property
    def advice_if_incomplete(self) -> str:
        return "The work is incomplete. Its command, given again, does only what is missing."

    def breakdown(self, grouping: str) -> dict[str, Figures] | None:
        return None

    def conversations(self) -> Iterable[str]:
        raise EpisemError(f"{self.folder.path} holds {self.what}, with no conversations of its own. Export a table.")

    def chart_files(self) -> dict[str, str]:
        """Beyond the chart of the metrics, which every study has."""
        return {}

    def figures(self, ids: Sequence[str]) -> Figures:
        """Over just these units."""
        every = self.units()
        units = [every[each] for each in ids]
        return {
            name: estimate_over(
                ((each.family, each.values.get(name)) for each in units if name in each.values or name in each.lost),
                signed=scale.signed,
            )
            for name, scale in self.definitions.items()
        }

    def as_tried(self, ids: Sequence[str] | None = None) -> Figures:
        """Behind a guard, the figures of what the agent tried."""
        return {}

    def must_match(self) -> dict[str, object]:
        """The settings in which two folders must agree to be compared."""
        return {}

    def set_up(self) -> dict[str, object]:
        """Those in which they may differ."""
        return {}

    def obstacles(self, other: Self, shared: Sequence[str], *, same_prompts: bool = True) -> Iterable[str]:
        """Any further reason why its figures would not mean the same as the other's."""
        return ()

    def checks(self) -> Iterable[Check]:
        """What passes or fails with no gate having been asked for."""
        return ()

    def judge(self, gates: Sequence[Gate]) -> list[GateResult]:
        results = []
        for gate in gates:
            result = gate.judge(self.metrics[gate.metric], self.unit)
            remarks = list(self._remarks(gate, result))
            results.append(result.model_copy(update={"reason": ". ".join([result.reason, *filter(None, remarks)])}))
        return self.competence.applied(results, self.metrics)

    def _remarks(self, gate: Gate, result: GateResult) -> Iterator[str]:
        if not result.passed and gate.part != "value":
            sizes = Counter(each.family for each in self.units().values() if gate.metric in each.values)
            yield gate.out_of_reach(list(sizes.values()), self.competence.headline)

    def data(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {**self.report.model_dump(), "folder": self.folder.path, "stopped": self.stopped}

    def write(self) -> None:
        """The files that follow from the journal, into a folder that is held."""
        self.folder.write_json(REPORT, self.report)
        self.folder.write(PAGE, self.page())

    def save(self) -> Self:
        """A folder that is in use or read-only is still scored."""
        try:
            with self.folder.locked():
                self.write()
        except EpisemError as error:
            self.report.warnings.append(f"These figures were not saved. {error}")
        return self


Found = TypeVar("Found", bound=Results)


class Study(ABC, Generic[Found]):
    """Checks all that can be checked when it is made, before a file is written or a request sent."""

    mark: ClassVar[str]
    results_class: type[Found]
    folder: Folder
    connections: Sequence[Connection]
    resumable = True
    may_be_on_an_old_route = True
    stop: StopRunError | None = None
    """What ended its last go early."""

    @abstractmethod
    def forecast(self) -> Forecast: ...

    @abstractmethod
    async def play(self, watcher: Watcher) -> None:
        """Into the folder, which is held. It raises StopRunError if it cannot go on."""

    def results(self) -> Found:
        return self.results_class.read(self.folder.path)

    def check(self, gates: Sequence[Gate]) -> Iterable[str]:
        """Refuses a gate that must fail, before anything is paid for, and gives any warnings."""
        return ()

    async def run(self, watcher: Watcher) -> Found:
        results = await self.played(watcher)
        if self.stop and self.stop.wrong_setup:
            raise EpisemError(str(self.stop))
        return results

    async def played(self, watcher: Watcher) -> Found:
        """As far as it could go. `stop` then says what ended it."""
        for connection in self.connections:
            connection.require_key()
        self.stop = None
        with self.folder.claimed(self.mark):
            try:
                await self.play(watcher)
            except StopRunError as error:
                self.stop = error
            # What the jobs left in cycles makes room for the page.
            gc.collect()
            results = self.results()
            results.stopped = str(self.stop or "")
            try:
                results.write()
            except EpisemError as error:
                results.stopped = results.stopped or f"The report was not saved. {error}"
        return results
