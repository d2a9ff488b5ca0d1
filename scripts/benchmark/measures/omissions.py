"""A scripted run of the suite v2, as a whole command with its report and page."""

from dataclasses import asdict

from scripts.benchmark.bench import Bench
from scripts.benchmark.checks import require
from scripts.benchmark.table import Findings, Row, Target


def measure(bench: Bench) -> Findings:
    limit = ("--limit", bench.sizes.pairs) if bench.sizes.pairs else ()
    v1, v2 = (bench.run("--model", "baseline/careful", "--suite", suite, *limit) for suite in ("v1", "v2"))
    require(v2.episodes >= 8 * v2.pairs, "some settings were not played")
    label = f"a scripted run of v2, {v2.pairs:,} tasks and {v2.episodes:,} episodes"
    rows = [
        Row(f"{label}, time", "s", v2.cost.wall_seconds, "v1", v1.cost.wall_seconds, Target("under", 120)),
        Row(f"{label}, peak memory", "MB", v2.cost.peak_mb, "v1", v1.cost.peak_mb, Target("under", 400)),
    ]
    return Findings(rows=rows, raw={"v1": asdict(v1.cost), "v2": asdict(v2.cost)})
