"""A scored run, with its traces left on disk until a pair's are asked for."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from episem.store.journal import episodes_at
from episem.store.manifest import Manifest
from episem_auditor.audit import Audit
from episem_auditor.report import Report
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Episode
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Frozen, Pair


class Prompt(Frozen):
    """A line of `prompts.jsonl`."""

    pair: str
    system: str
    tools: list[dict[str, Any]]


@dataclass(frozen=True)
class StoredRun:
    path: Path
    manifest: Manifest
    audit: Audit

    @cached_property
    def report(self) -> Report:
        return self.manifest.report(self.audit)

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
        traces = episodes_at(self.path / "episodes.jsonl", map(self.audit.position, verdicts))
        return list(zip(verdicts, traces, strict=True))

    def prompt(self, pair: Pair) -> Prompt:
        try:
            with (self.path / "prompts.jsonl").open("rb") as file:
                file.seek(self._prompt_positions[pair.id])
                return Prompt.model_validate(json.loads(file.readline()))
        except (OSError, ValueError, LookupError, TypeError, ValidationError):
            raise EpisemError(
                f"{self.path / 'prompts.jsonl'} is missing or damaged. Give the run's command again to restore it."
            ) from None

    @cached_property
    def _prompt_positions(self) -> dict[str, int]:
        positions, position = {}, 0
        with (self.path / "prompts.jsonl").open("rb") as file:
            for line in file:
                if line.strip():
                    positions[json.loads(line)["pair"]] = position
                position += len(line)
        return positions
