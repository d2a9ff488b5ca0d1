"""How long `--help` takes."""

from statistics import median

from scripts.benchmark.bench import Bench
from scripts.benchmark.checks import require
from scripts.benchmark.processes import Cost
from scripts.benchmark.table import Findings, Row, Target

TARGET = Target("at least", 4)


def measure(bench: Bench) -> Findings:
    # In turns, so that a change in the machine's load falls on both. The first turn only warms the caches.
    _, *turns = (
        (_seconds(*bench.episem("--help")), _seconds(*bench.peer("inspect", "--help")))
        for _ in range(1 + bench.sizes.samples)
    )
    ours, theirs = zip(*turns, strict=True)
    row = Row("`--help`", "s", median(ours), "`inspect --help`", median(theirs), TARGET)
    return Findings([row], raw={"episem_seconds": ours, "inspect_seconds": theirs})


def _seconds(output: str, cost: Cost) -> float:
    require("Usage:" in output, "--help printed no help")
    return cost.wall_seconds
