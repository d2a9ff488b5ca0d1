"""A run of the benchmark, from its settings."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from episem.core.settings import PairChoice, RunSettings
from episem.runner.episode_run import EpisodeRun
from episem.runner.gates import Gate
from episem.studies.benchmark.results import ANY_PAIRS, BenchmarkResults
from episem.studies.run_study import RunStudy
from episem.suites.pairs import select
from episem_auditor.metrics import HEADLINE, METRICS
from episem_tasks.errors import EpisemError
from episem_tasks.frozen import suite_of


class Benchmark(RunStudy[BenchmarkResults]):
    results_class = BenchmarkResults

    def __init__(self, settings: RunSettings, choice: PairChoice, out: str | Path | None) -> None:
        super().__init__(
            EpisodeRun(settings, select(choice, vet_later=True), validate=False), out, settings.episodes.plan
        )

    def check(self, gates: Sequence[Gate]) -> Iterable[str]:
        super().check(gates)
        # With nothing played yet, a metric that could be defined asks for an episode and is lost to its absence.
        units = list(self.results().units().values()) if gates else []
        if wanting := sorted(
            {gate.metric for gate in gates}.difference(*({*each.values, *each.lost} for each in units))
        ):
            plan, suite = self.episodes.settings.plan.name, suite_of(self.episodes.selection.pairs[0])
            if of_another := [name for name in wanting if METRICS[name].only_in not in ("", suite)]:
                raise EpisemError(
                    f"{of_another[0]} is not defined on {suite}, so --fail-if would always fail: {ANY_PAIRS}."
                )
            raise EpisemError(
                f"The {plan} plan cannot give {', '.join(wanting)} on these pairs, so --fail-if would always fail. "
                f"{'Give --plan standard' if plan == 'quick' else 'Choose other pairs'}, "
                f"or gate on another metric: {ANY_PAIRS}."
            )
        sizes = list(Counter(each.family for each in units).values())
        return [f"{warning}." for gate in gates if (warning := gate.out_of_reach(sizes, HEADLINE))]
