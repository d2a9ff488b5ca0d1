"""Requests that reach the server in a standard run, with sharing and without."""

from dataclasses import asdict
from typing import get_args

from scripts.benchmark.bench import Bench
from scripts.benchmark.checks import require_equal
from scripts.benchmark.model import ModelName
from scripts.benchmark.table import Findings, Row, Target
from scripts.benchmark.workloads import LOW, standard_run

TARGET = Target("at least", 1.6)


def measure(bench: Bench) -> Findings:
    findings = Findings()
    for model in get_args(ModelName):
        run, sharing = standard_run(bench, model, LOW, share=True)
        _, plain = standard_run(bench, model, LOW, share=False)
        sent, turns = sharing.traffic.requests, plain.traffic.requests
        require_equal("requests sent and turns shared, against all turns", sent + run.usage["shared"], turns)
        findings.rows.append(
            Row(f"requests for the standard plan, {model} model", "", sent, "`--no-share`", turns, TARGET)
        )
        findings.notes.append(f"{model} model: {run.episodes:,} episodes, with baseline/careful's verdicts both ways")
        findings.raw[model] = {"sharing": asdict(sharing), "no_share": asdict(plain)}
    return findings
