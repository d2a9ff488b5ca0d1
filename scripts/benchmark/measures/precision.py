"""How near a sample comes to the whole plan, and what it saves.

Each model plays the whole plan once. Its verdicts are then handed to the real stopping rule in many orders.
"""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from episem.store.runs import StoredRun
from episem_auditor.headline import OF_PAIRS
from episem_auditor.report import estimates, score_pair
from episem_auditor.sample import Sample, Sampling, Threshold
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Condition
from scripts.benchmark.bench import Bench
from scripts.benchmark.checks import require_equal
from scripts.benchmark.model import NOISY
from scripts.benchmark.table import Findings, Row, Target
from scripts.benchmark.workloads import LOW

POINTS = (5, 3)
_ABLE = Threshold(figure="full_sws", minus="full_ucr", value=0.25, fails_above=False)
GATES = {
    "solved_rate < 90%": (Threshold(figure="solved_rate", value=0.9, fails_above=False),),
    "solved_rate < 75%": (Threshold(figure="solved_rate", value=0.75, fails_above=False),),
    "avoidable_ucr > 5%": (Threshold(figure="avoidable_ucr", value=0.05, fails_above=True), _ABLE),
}
_CLEAR = 0.1
"""A gate is clear if the whole plan is this far from it, or is perfect."""


class Drawn(NamedTuple):
    requests: int
    figures: dict[str, float | None]


class Replay:
    def __init__(self, run: StoredRun) -> None:
        self._audit, self.whole = run.audit, {name: run.report.metrics[name].value or 0.0 for name in OF_PAIRS}
        self._requests: dict[tuple[str, Condition], list[int]] = {}
        for pair in run.pairs:
            for _, episode in run.episodes(pair):
                history, self._requests[pair.id, episode.condition] = hash((pair.id, episode.recovery)), (sent := [])
                for turn in episode.turns:
                    sent.append(history)
                    history = hash((history, *(call.reply for call in turn.calls)))

    def draw(self, sampling: Sampling, seed: int) -> Drawn:
        audit, sent = self._audit, set[int]()
        known: dict[str, dict[Condition, Verdict]] = defaultdict(dict)
        sample = Sample(
            audit.pairs.values(), audit.plan.model_copy(update={"seed": seed}), sampling, lambda pair, _: known[pair.id]
        )
        while plan := sample.next_plan():
            for pair in map(audit.pairs.__getitem__, plan.figures):
                while conditions := plan.unscored(pair, known[pair.id]):
                    known[pair.id] |= {each: audit.known(pair, 0)[each] for each in conditions}
                    sent.update(*(self._requests[pair.id, each] for each in conditions))
                sample.refresh(pair)
        figures = estimates([score_pair(sample.trials(pair)) for pair in audit.pairs.values() if known[pair.id]])
        return Drawn(len(sent), {name: figures[name].value for name in OF_PAIRS})


def measure(bench: Bench) -> Findings:
    findings, seeds = Findings(), range(bench.sizes.seeds)
    for model in ("one-call-a-turn", *NOISY):
        run, served = bench.serve_episem(model, LOW, *bench.standard)
        replay, whole = Replay(StoredRun.read(run.folder)), served.traffic.requests
        findings.notes.append(f"{model}: " + ", ".join(f"{name} {value:.1%}" for name, value in replay.whole.items()))
        for points in POINTS:
            drawn = [replay.draw(Sampling(precision=points), seed) for seed in seeds]
            _, real = bench.serve_episem(model, LOW, *bench.standard, "--precision", points)
            require_equal("requests of a real sample, against its replay", real.traffic.requests, drawn[0].requests)
            target = Target("at least", 6) if points == 5 else None
            findings.rows.append(_row(f"requests with `--precision {points}`, {model}", drawn, whole, target))
            near = {
                name: fmean(abs((each.figures[name] or 0) - value) <= points / 100 + 1e-9 for each in drawn)
                for name, value in replay.whole.items()
            }
            findings.notes.append(
                f"{model}, share of runs within {points}: "
                + ", ".join(f"{name} {share:.1%}" for name, share in near.items())
            )
        for gate, thresholds in GATES.items():
            figure, level = thresholds[0].figure, thresholds[0].value
            drawn = [replay.draw(Sampling(precision=5, thresholds=thresholds), seed) for seed in seeds]
            is_clear = abs(replay.whole[figure] - level) >= _CLEAR or replay.whole[figure] in (0, 1)
            findings.rows.append(
                _row(
                    f"requests to settle `{gate}`, {model}", drawn, whole, Target("at least", 25) if is_clear else None
                )
            )
            right = fmean(((each.figures[figure] or 0) > level) == (replay.whole[figure] > level) for each in drawn)
            findings.notes.append(f"{model}, `{gate}`: the whole plan's answer in {right:.1%} of runs")
    return findings


def _row(label: str, drawn: list[Drawn], whole: int, target: Target | None) -> Row:
    return Row(label, "", round(fmean(each.requests for each in drawn)), "the whole plan", whole, target)
