"""Peak memory of a standard run at the higher concurrency."""

from dataclasses import asdict

from scripts.benchmark.bench import Bench
from scripts.benchmark.table import Findings, Row, Target
from scripts.benchmark.workloads import HIGH, peer_run, standard_run

TARGET = Target("under", 150)


def measure(bench: Bench) -> Findings:
    inspect = peer_run(bench, "inspect_task", HIGH)
    against = f"Inspect, {inspect.episodes:,} episodes"
    findings = Findings(notes=[f"Inspect: {inspect.traffic.describe()}"], raw={"Inspect": asdict(inspect)})
    for setting, share in (("sharing", True), ("`--no-share`", False)):
        _, ours = standard_run(bench, "one-call-a-turn", HIGH, share=share)
        label = f"peak memory, {ours.episodes:,} episodes at concurrency {HIGH}, {setting}"
        findings.rows.append(Row(label, "MB", ours.cost.peak_mb, against, inspect.cost.peak_mb, TARGET))
        findings.notes.append(f"episem, {setting}: {ours.traffic.describe()}")
        findings.raw["sharing" if share else "no_share"] = asdict(ours)
    return findings
