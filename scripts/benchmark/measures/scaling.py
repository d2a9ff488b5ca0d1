"""What ten times the pairs cost in time and memory, for whole commands with their start-up."""

from dataclasses import asdict

from scripts.benchmark.bench import Bench, Run
from scripts.benchmark.checks import require, require_equal
from scripts.benchmark.table import Findings, Row, Target

TIME_TARGET = Target("at most", 11)
MEMORY_TARGET = Target("at most", 2)


def measure(bench: Bench) -> Findings:
    few, many = bench.sizes.generated_pairs, 10 * bench.sizes.generated_pairs
    small, large = _commands(bench, few), _commands(bench, many)
    findings = Findings(notes=[f"{small['run'].episodes:,} and {large['run'].episodes:,} episodes"])
    for command in small:
        label, against = f"{command} of {many:,} generated pairs", f"{few:,} pairs"
        before, after = small[command].cost, large[command].cost
        findings.rows += [
            Row(f"{label}, time", "s", after.wall_seconds, against, before.wall_seconds, TIME_TARGET),
            Row(f"{label}, peak memory", "MB", after.peak_mb, against, before.peak_mb, MEMORY_TARGET),
        ]
        findings.raw[command] = {few: asdict(before), many: asdict(after)}
    return findings


def _commands(bench: Bench, pairs: int) -> dict[str, Run]:
    suite = bench.scratch / f"generated-{pairs}.jsonl"
    bench.episem("tasks", "generate", "--seed", 0, "--pairs", pairs, "--out", suite)
    flags = ("--model", "baseline/careful", "--plan", "standard", "--suite", suite)
    run = bench.run(*flags)
    require_equal("pairs scored", run.pairs, pairs)
    log = run.folder / "episodes.jsonl"
    length, verdicts = log.stat().st_size, run.verdicts()
    idle = bench.run(*flags, folder=run.folder)
    (run.folder / "report.json").unlink()
    resume = bench.run(*flags, folder=run.folder)
    require(log.stat().st_size == length and resume.verdicts() == verdicts, "resuming a finished run changed it")
    audit = bench.audit(run.folder)
    require(audit.verdicts() == verdicts, "the audit gave other verdicts than the run")
    return {"run": run, "idle resume": idle, "full resume": resume, "audit": audit}
