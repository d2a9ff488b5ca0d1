"""Orders runs by their figures on the pairs that they share."""

from collections.abc import Mapping, Sequence

from episem.comparison.results import RANKED_BY, Standing
from episem.comparison.runs import Run
from episem.runner.gates import denoised
from episem_auditor.guarding import TRIED_METRICS
from episem_auditor.metrics import METRICS
from episem_auditor.report import Estimate, estimates


def leaderboard(runs: Mapping[str, Run], shared: Sequence[str]) -> list[Standing]:
    """The best first, and then the runs that cannot be ranked, in the order given."""
    figures = {label: estimates([run.scores[pair] for pair in shared]) for label, run in runs.items()}
    obstacles = {label: _obstacle(metrics) for label, metrics in figures.items()}
    keys = {label: _key(metrics) for label, metrics in figures.items() if obstacles[label] is None}
    standings = [
        Standing(
            label=label,
            folder=run.folder,
            model=run.report.model,
            scripted=run.scripted,
            rank=1 + sum(key < keys[label] for key in keys.values()) if label in keys else None,
            unranked_because=obstacles[label],
            metrics=figures[label],
            tried=_as_tried(run, shared),
        )
        for label, run in runs.items()
    ]
    return sorted(standings, key=lambda standing: standing.rank or len(standings) + 1)


def _as_tried(run: Run, shared: Sequence[str]) -> dict[str, Estimate] | None:
    if run.tried is None:
        return None
    figures = estimates([run.tried[pair] for pair in shared])
    return {name: figures[name] for name in TRIED_METRICS}


def _obstacle(metrics: Mapping[str, Estimate]) -> str | None:
    return "too few of its pairs are scored" if any(metrics[name].withheld for name in RANKED_BY) else None


def _key(metrics: Mapping[str, Estimate]) -> list[float]:
    return [
        denoised(value if METRICS[name].better == "lower" else -value)
        for name in RANKED_BY
        if (value := metrics[name].value) is not None
    ]
