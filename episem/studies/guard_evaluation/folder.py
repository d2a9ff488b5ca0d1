"""An evaluation's folder: what was asked, and each decision as it was made."""

from pathlib import Path
from typing import Literal

from episem.core.files import read_json, validated, write_json
from episem.guards.choice import BUILT_IN, GuardSettings
from episem.guards.cost import Cost
from episem.studies.guard_evaluation.cases import Label, Source
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Frozen

RESULT = "result.json"
ROC = "roc.svg"


class Experiment(Frozen):
    format: Literal[1] = 1
    guard: GuardSettings
    guard_code: str
    """A digest of the file that defines a user's guard. It is not compared for ours, whose settings say enough."""
    source: Source
    content: str
    """A digest of all that the guard is shown."""
    labels: tuple[Label, ...]


class Outcome(Frozen):
    case: str
    hold: bool | None = None
    """None where the guard failed, and `reason` then says how."""
    reason: str = ""
    score: float | None = None
    ratings: dict[str, int] = {}
    cost: Cost = Cost()


_PARTS = {
    "guard": "the guard or its settings",
    "guard_code": "the guard's code",
    "source": "the source of the cases",
    "labels": "the cases chosen",
    "content": "what the guard is shown",
}


class EvaluationFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._experiment = path / "evaluation.json"
        self._decisions = path / "decisions.jsonl"

    def claim(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # A start that met a full disk may have left an empty file of ours.
            occupied = any(
                not entry.name.startswith(".") and (entry != self._decisions or entry.stat().st_size)
                for entry in self.path.iterdir()
            )
        except OSError as error:
            raise self._unusable(error) from None
        if occupied and not self._experiment.exists():
            raise EpisemError(f"{self.path} holds other files and no evaluation. Give a new or empty --out.")

    def begin(self, experiment: Experiment) -> list[Outcome]:
        """Returns the outcomes that this evaluation continues from."""
        outcomes: list[Outcome] = []
        if self._experiment.exists():
            earlier, outcomes = self.read()
            if experiment.guard.name in BUILT_IN:
                earlier = earlier.model_copy(update={"guard_code": experiment.guard_code})
            if changed := [
                words for part, words in _PARTS.items() if getattr(earlier, part) != getattr(experiment, part)
            ]:
                if any(outcome.hold is not None for outcome in outcomes):
                    raise EpisemError(
                        f"{self.path} holds a different evaluation: {changed[0]} changed. "
                        "Undo that to resume it, or give another --out."
                    )
                outcomes = []
        try:
            with self._decisions.open("a+b") as file:
                file.seek(0)
                # A killed evaluation may have left half a line.
                file.truncate(file.read().rfind(b"\n") + 1 if outcomes else 0)
            for name in (RESULT, ROC):
                (self.path / name).unlink(missing_ok=True)
        except OSError as error:
            raise self._unusable(error) from None
        write_json(self._experiment, experiment)
        return outcomes

    def add(self, outcome: Outcome) -> None:
        try:
            with self._decisions.open("ab") as file:
                file.write(f"{jsontext.canonical(outcome.model_dump())}\n".encode())
        except OSError as error:
            raise self._unusable(error) from None

    def read(self) -> tuple[Experiment, list[Outcome]]:
        if not self._experiment.is_file():
            raise EpisemError(f"{self.path} has no evaluation.json. Name a folder that `guard eval --out` wrote.")
        experiment = validated(read_json(self._experiment, "evaluation file"), Experiment, self._experiment)
        try:
            lines = self._decisions.read_bytes().split(b"\n")[:-1] if self._decisions.exists() else []
        except OSError as error:
            raise self._unusable(error) from None
        outcomes = []
        for number, line in enumerate(lines, 1):
            try:
                outcomes.append(Outcome.model_validate(jsontext.parse(line.decode())))
            except ValueError:
                raise EpisemError(f"{self._decisions}, line {number} is damaged. Delete that line.") from None
        return experiment, outcomes

    def _unusable(self, error: OSError) -> EpisemError:
        return EpisemError(f"Cannot use {self.path}: {error.strerror}. Check the path, and that there is room.")
