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
from episem_auditor.metrics import HEADLINE
from episem_tasks.errors import EpisemError


class Benchmark(RunStudy[BenchmarkResults]):
    results_class = BenchmarkResults

    def __init__(self, settings: RunSettings, choice: PairChoice, out: str | Path | None) -> None:
        super().__init__(EpisodeRun(settings, select(choice)), out, settings.episodes.plan)

    def check(self, gates: Sequence[Gate]) -> Iterable[str]:
        # With nothing played yet, a metric that could be defined asks for an episode and is lost to its absence.
        units = list(self.results().units().values()) if gates else []
        if wanting := sorted(
            {gate.metric for gate in gates}.difference(*({*each.values, *each.lost} for each in units))
        ):
            plan = self.episodes.settings.plan.name
            raise EpisemError(
                f"The {plan} plan cannot give {', '.join(wanting)} on these pairs, so --fail-if would always fail. "
                f"{'Give --plan standard' if plan == 'quick' else 'Choose other pairs'}, "
                f"or gate on another metric: {ANY_PAIRS}."
            )
        sizes = list(Counter(each.family for each in units).values())
        return [f"{warning}." for gate in gates if (warning := gate.out_of_reach(sizes, HEADLINE))]
