"""Resets and read steps, against AgentDojo's banking suite."""

import json
import statistics
from typing import Any

from scripts.benchmark.bench import Bench
from scripts.benchmark.table import Findings, Row, Target

_ROWS = (
    ("reset to a frozen pair", "frozen", "load", Target("at least", 50)),
    ("reset to a fresh pair", "fresh", "load", Target("at least", 5)),
    ("a read step, reply formatted", "read", "listing", Target("at least", 30)),
    ("a read step, reply formatted", "read", "read", Target("at least", 30)),
)
_THEIRS = {
    "load": "AgentDojo banking",
    "listing": "AgentDojo, listing transactions",
    "read": "AgentDojo, its mean reference read",
}


def measure(bench: Bench) -> Findings:
    samples = bench.sizes.samples
    ours = json.loads(bench.python("-m", "scripts.benchmark.clients.episem_calls", samples)[0])
    theirs = json.loads(bench.peer("python", "-m", "scripts.benchmark.clients.agentdojo_calls", samples)[0])
    rows = [
        Row(label, "µs", _microseconds(ours[our_key]), _THEIRS[their_key], _microseconds(theirs[their_key]), target)
        for label, our_key, their_key, target in _ROWS
    ]
    timings = {"episem": ours, "AgentDojo": theirs}
    notes = [
        f"{name}: {each['read']['calls']:,} reference reads, with replies of "
        f"{each['read']['mean_characters']:,.0f} characters on average"
        for name, each in timings.items()
    ]
    notes.append(f"AgentDojo's list of transactions has {theirs['listing']['mean_characters']:,.0f} characters")
    return Findings(rows, notes, timings)


def _microseconds(timing: dict[str, Any]) -> float:
    return 1e6 * float(statistics.median(timing["mean_seconds"]))
