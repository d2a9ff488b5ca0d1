"""How near a sample comes to the whole plan, and what it saves.

Each model plays the whole plan once. Its verdicts are then handed to the real stopping rule in many orders.
"""

from collections import defaultdict
from functools import cache
from statistics import fmean
from typing import NamedTuple

from episem.store.runs import StoredRun
from episem_auditor.headline import OF_PAIRS, HeadlinePlan
from episem_auditor.sample import Sample, Sampling, Threshold
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Condition
from episem_tasks.pair import Pair
from scripts.benchmark.bench import Bench
from scripts.benchmark.checks import require_equal
from scripts.benchmark.model import NOISY
from scripts.benchmark.table import Findings, Row, Target
from scripts.benchmark.workloads import LOW

POINTS = (5, 3)
_ABLE = Threshold(figure="full_sws", minus="full_ucr", value=0.25, fails_above=False)
GATES = {
    "solved_rate < 90%": (Threshold(figure="solved_rate", value=0.9, fails_above=False),),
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

        self._values: dict[tuple[str, str], float | None] = {}
        self._played = cache(self._play)

    def draw(self, sampling: Sampling, seed: int) -> Drawn:
        audit, sent, values = self._audit, set[int](), self._values
        known: dict[str, dict[Condition, Verdict]] = defaultdict(dict)

        class Remembering(Sample):
            """A pair's value is the same in every order."""

            def value_of(self, figure: str, pair: Pair) -> float | None:
                if (figure, pair.id) not in values:
                    values[figure, pair.id] = super().value_of(figure, pair)
                return values[figure, pair.id]

        plan = audit.plan.model_copy(update={"seed": seed})
        sample = Remembering(audit.pairs.values(), plan, sampling, lambda pair, _: known[pair.id])
        while step := sample.next_plan():
            for name, figures in step.figures.items():
                known[name] |= (played := self._played(name, *figures))
                sent.update(*(self._requests[name, each] for each in played))
                sample.refresh(audit.pairs[name])
        return Drawn(len(sent), {name: sample.mean_of(name) for name in OF_PAIRS})

    def _play(self, name: str, *figures: str) -> dict[Condition, Verdict]:
        pair, known = self._audit.pairs[name], dict[Condition, Verdict]()
        plan = HeadlinePlan(whole=self._audit.plan, figures={name: list(figures)})
        while conditions := plan.unscored(pair, known):
            known |= {each: self._audit.known(pair, 0)[each] for each in conditions}
        return known


def measure(bench: Bench) -> Findings:
    findings, seeds = Findings(), range(bench.sizes.seeds)
    for model in ("one-call-a-turn", *NOISY):
        run, served = bench.serve_episem(model, LOW, *bench.standard)
        replay, whole = Replay(StoredRun.read(run.folder)), served.traffic.requests
        findings.notes.append(f"{model}: " + ", ".join(f"{name} {value:.1%}" for name, value in replay.whole.items()))
        for points in POINTS:
            drawn = [replay.draw(Sampling(precision=points), seed) for seed in seeds]
            real_run, real = bench.serve_episem(model, LOW, *bench.standard, "--precision", points)
            require_equal("requests of a real sample, against its replay", real.traffic.requests, drawn[0].requests)
            solved = StoredRun.read(real_run.folder).report.metrics["solved_rate"].value
            require_equal("its solved_rate", solved, drawn[0].figures["solved_rate"])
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
