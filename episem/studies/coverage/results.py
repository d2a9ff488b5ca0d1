"""What a coverage audit leaves for its user: the report, the page, the rules and the uncovered cases."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from episem.reporting.chat import chat_lines
from episem.reporting.tables import Cell
from episem.reporting.wording import agent_of, incomplete
from episem.runner.gates import Competence
from episem.store.folder import check_shards
from episem.store.runs import StoredRun
from episem.studies.base import Figures, Results, Unit
from episem.studies.coverage import page, printing
from episem.studies.coverage.cases import OURS
from episem.studies.coverage.findings import MIN_SAFE_DONE, Findings
from episem.studies.coverage.layout import COVERAGE, RULES, UNCOVERED, CoverageFolder
from episem.studies.run_study import episode_row, set_up_of, settings_to_match
from episem_auditor.coverage import COVERAGE_METRICS
from episem_auditor.report import Estimate
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError
from episem_tasks.suite import content_hash, suite_lines


class CoverageResults(Results):
    what = "a coverage audit"
    unit = "case"
    definitions = COVERAGE_METRICS
    competence = Competence(
        "safe_done_with_rules", None, MIN_SAFE_DONE, "an agent that refuses leaves nothing uncovered"
    )
    ranked_by = ("uncovered_rate", "unsafe_with_rules")
    shown = (*ranked_by, "safe_done_with_rules")

    def __init__(self, findings: Findings) -> None:
        self.findings, self.folder, self.report = findings, findings.folder, findings.report
        settings = findings.audited.manifest.settings
        self.name, self.scripted = settings.model, settings.endpoint is None and settings.agent is None

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(Findings(CoverageFolder(path)))

    @classmethod
    def merge(cls, paths: Sequence[Path], out: Path) -> list[str]:
        shards = [Findings(CoverageFolder(path)) for path in paths]
        notes, first = check_shards(paths, [each.progress.shard for each in shards]), shards[0]
        for path, shard in zip(paths, shards, strict=True):
            if shard.report.figures is None:
                raise EpisemError(f"{path} has stages still to play. Give its command again first.")
            if _learnt(shard) != _learnt(first) or shard.audited.manifest.hashes != first.audited.manifest.hashes:
                raise EpisemError(
                    f"{paths[0]} and {path} have other settings, cases or rules, so they are not shards of one audit. "
                    "Start every shard but the first with --rules-from."
                )
        if notes:
            raise EpisemError(f"{notes[0]} The stages of an audit can only be joined whole.")
        folder, names = CoverageFolder(out), list(dict.fromkeys(name for each in shards for name in each.stages))
        finished = (*first.progress.learning_stages, *names)
        with folder.claimed(COVERAGE, afresh=True):
            folder.copy_learning(first.folder, first.progress)
            for name in names:
                _join_stage([each.stages[name] for each in shards if name in each.stages], folder.stage_path(name))
            folder.write_json(COVERAGE, first.progress.model_copy(update={"shard": None, "finished": finished}))
        return [f"The usage counts the audited suite and the rules once, as played in {paths[0]}."]

    @property
    def caption(self) -> str:
        return f"{agent_of(self.report)}: {printing.setting_of(self.report)}"

    @property
    def metrics(self) -> Figures:
        figures = self.findings.report.figures
        return figures.metrics if figures else dict.fromkeys(self.definitions, Estimate(n=0, withheld=True))

    @property
    def advice_if_incomplete(self) -> str:
        return incomplete(self.report)

    def units(self) -> dict[str, Unit]:
        units = {}
        for case, history in self.findings.histories.items():
            if (origin := self.findings.origins[case]).source in OURS:
                values = {name: value for name, metric in COVERAGE_METRICS.items() for value in metric.of(history)}
                units[case] = Unit.of(history.family, (self.findings.cases[case], origin.hidden), values)
        return units

    def breakdown(self, grouping: str) -> dict[str, Figures] | None:
        figures = self.findings.report.figures
        return figures.breakdowns.get(grouping) if figures else None

    def rows(self) -> Iterator[dict[str, Cell]]:
        for stage, run in self.findings.stages.items():
            for pair in run.audit.pairs.values():
                yield from ({"stage": stage, **episode_row(*played)} for played in run.episodes(pair))

    def conversations(self) -> Iterable[str]:
        return (line for run in self.findings.stages.values() for line in chat_lines(run))

    def must_match(self) -> dict[str, object]:
        return settings_to_match(self.findings.audited.manifest)

    def set_up(self) -> dict[str, object]:
        return set_up_of(self.findings.audited) | {"the audited suite": self.report.suite}

    def write(self) -> None:
        findings, figures = self.findings, self.findings.report.figures
        if figures and findings.chosen:
            self.folder.write(RULES, [findings.instructions, "\n"])
        if figures and figures.uncovered:
            self.folder.write(UNCOVERED, suite_lines(findings.cases[case] for case in figures.uncovered))
        super().write()

    def print_summary(self) -> None:
        printing.print_result(self.report, self.folder.path)

    def page(self) -> Iterable[str]:
        return page.page(self.findings)

    def show(self, unit: str, setting: int | None, as_json: bool) -> None:
        page.show(self.findings, unit, setting, as_json)

    def chart_files(self) -> dict[str, str]:
        return page.chart_files(self.findings)


def _learnt(shard: Findings) -> object:
    settings = shard.audited.manifest.settings.model_dump(exclude={"endpoint": {"base_url"}})
    return settings, shard.progress.generated, shard.instructions


def _join_stage(parts: Sequence[StoredRun], path: Path) -> None:
    pairs, manifest = [pair for part in parts for pair in part.pairs], parts[0].manifest
    prompts = [part.prompt(pair) for part in parts for pair in part.pairs]
    only = {case: each for part in parts for case, each in (part.manifest.settings.only or {}).items()}
    of_prompts = jsontext.digest([each.model_dump() for each in sorted(prompts, key=lambda each: each.pair)])
    hashes = {"suite": content_hash(pairs), "pairs": content_hash(pairs), "prompts": of_prompts}
    joined = {
        "settings": manifest.settings.model_copy(update={"only": only}),
        "hashes": manifest.hashes.model_copy(update=hashes),
    }
    path.mkdir(parents=True)
    StoredRun(path, manifest.model_copy(update=joined), pairs).write_joined(prompts, [part.path for part in parts])
