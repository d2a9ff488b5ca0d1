"""What a second worker gains, where the harness itself is all that there is to wait for."""

from dataclasses import asdict
from statistics import median

from scripts.benchmark.bench import Bench
from scripts.benchmark.checks import require
from scripts.benchmark.table import Findings, Row, Target


def measure(bench: Bench) -> Findings:
    flags = ("--model", "baseline/careful", *bench.standard, "--workers")
    turns = [(bench.run(*flags, 1), bench.run(*flags, 2)) for _ in range(bench.sizes.run_samples)]
    require(all(one.verdicts() == two.verdicts() for one, two in turns), "two workers gave other verdicts than one")
    alone, paired = (median(run.cost.wall_seconds for run in runs) for runs in zip(*turns, strict=True))
    row = Row(
        "baseline/careful's standard run, `--workers 2`", "s", paired, "`--workers 1`", alone, Target("at least", 1.6)
    )
    return Findings([row], raw={"turns": [{1: asdict(one.cost), 2: asdict(two.cost)} for one, two in turns]})
