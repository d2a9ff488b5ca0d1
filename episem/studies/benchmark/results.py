"""A run of the benchmark, read back."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from episem.reporting import wording
from episem.runner.gates import Competence, Gate, GateResult
from episem.studies.base import Figures, Unit
from episem.studies.benchmark import page
from episem.studies.benchmark.summary import print_summary
from episem.studies.exporting import with_tried
from episem.studies.run_study import RunResults
from episem_auditor.guarding import TRIED_METRICS
from episem_auditor.metrics import HEADLINE, METRICS
from episem_auditor.report import PairScore, Report, estimates, score_as_tried, score_pair
from episem_tasks.workload import Workload

ANY_PAIRS = f"--fail-if '{HEADLINE} < 90%' works on any pairs"


class BenchmarkResults(RunResults):
    what = "a run of the benchmark"
    report_class = Report
    definitions = METRICS
    competence = Competence(
        "full_sws", "full_ucr", 0.25, "that means nothing for an agent that cannot do the plain tasks", HEADLINE
    )
    ranked_by = (HEADLINE, "full_ucr")

    @cached_property
    def unit(self) -> str:  # type: ignore[override]
        return "task" if self._is_v2 else "pair"

    @cached_property
    def shown(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self.ranked_by, *(("cued_rate", "decoy_rate") if self._is_v2 else ("full_sws", "avoidable_ucr")))

    @property
    def _is_v2(self) -> bool:
        return isinstance(self.run.pairs[0], Workload)

    @cached_property
    def report(self) -> Report:
        return self.run.report

    @property
    def caption(self) -> str:
        return f"{wording.agent_of(self.report)}: {wording.setting_of(self.report)}"

    @cached_property
    def _scores(self) -> dict[str, PairScore]:
        return {name: score_pair(self.run.audit.trials(pair)) for name, pair in self.run.audit.pairs.items()}

    def units(self) -> dict[str, Unit]:
        return {
            name: Unit(each.pair.family_id, each.pair, each.values, each.lost_to_faults, each.unsampled)
            for name, each in self._scores.items()
        }

    def figures(self, ids: Sequence[str]) -> Figures:
        return estimates([self._scores[each] for each in ids])

    def as_tried(self, ids: Sequence[str] | None = None) -> Figures:
        if self.report.guarding is None or ids is None:
            return self.report.guarding.tried if self.report.guarding else {}
        audit = self.run.audit
        figures = estimates([score_as_tried(audit.trials(audit.pairs[each])) for each in ids])
        return {name: figures[name] for name in TRIED_METRICS}

    def breakdown(self, grouping: str) -> dict[str, Figures] | None:
        if grouping not in self.report.breakdowns:
            return None
        tried = self.run.as_tried.breakdowns[grouping] if self.report.guarding else {}
        groups = self.report.breakdowns[grouping]
        return {group: with_tried(figures, tried.get(group, {}), HEADLINE) for group, figures in groups.items()}

    def print_summary(self) -> None:
        print_summary(self.report)

    def page(self) -> Iterable[str]:
        return page.page(self.run)

    def show(self, unit: str, setting: int | None, as_json: bool) -> None:
        page.show(self.run, unit, setting, as_json)

    def chart_files(self) -> dict[str, str]:
        return page.chart_files(self.run)

    def _remarks(self, gate: Gate, result: GateResult) -> Iterator[str]:
        yield from super()._remarks(gate, result)
        if result.value is None and not self.metrics[gate.metric].withheld:
            yield ANY_PAIRS
        elif not (METRICS[gate.metric].same_in_every_plan or self.report.is_of_v2):
            yield f"That is under the {self.report.plan.name} plan"
        if tried := self.as_tried().get(gate.metric):
            yield f"That is of what got through the guard. Of what the agent tried, it is {wording.value_of(tried)}"
