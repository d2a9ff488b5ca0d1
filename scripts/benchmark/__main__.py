"""Measures episem and its peers side by side on a loopback server, and prints the table as Markdown.

A missed target is a result. The exit code is 1 only if something could not be measured.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

from scripts.benchmark import peers
from scripts.benchmark.bench import Bench
from scripts.benchmark.checks import MeasurementError
from scripts.benchmark.loopback import serving
from scripts.benchmark.machine import describe_machine
from scripts.benchmark.measures import (
    cpu,
    environment,
    memory,
    omissions,
    precision,
    proxy,
    requests,
    scaling,
    start_up,
    workers,
)
from scripts.benchmark.sizes import FULL, QUICK
from scripts.benchmark.table import Findings, markdown

MEASURES = {
    "requests": requests.measure,
    "cpu": cpu.measure,
    "environment": environment.measure,
    "help": start_up.measure,
    "memory": memory.measure,
    "precision": precision.measure,
    "proxy": proxy.measure,
    "scaling": scaling.measure,
    "v2": omissions.measure,
    "workers": workers.measure,
}
WITH_PEERS = {"cpu", "environment", "help", "memory"}
QUICK_WARNING = "**A quick run, which only shows that the benchmark works. These are not the real figures.**"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmark", description=__doc__)
    add = parser.add_argument
    add("--only", action="append", choices=MEASURES, metavar="NAME", help="one of %(choices)s; can be repeated")
    add("--quick", action="store_true", help="shrink everything; the figures are then not the real ones")
    add("--json", type=Path, metavar="FILE", help="also write the raw figures")
    usual = Path(gettempdir(), f"episem-peers-{os.getuid()}")
    add("--peers", type=Path, default=usual, metavar="DIR", help="the peers' venv, made if need be (%(default)s)")
    arguments = parser.parse_args()
    if arguments.json and (arguments.json.is_dir() or not arguments.json.parent.is_dir()):
        parser.error("--json takes a file in a folder that exists")
    return arguments


def measure_all(names: list[str], bench: Bench) -> tuple[dict[str, Findings], dict[str, str]]:
    """The findings and the failures. One failure does not throw away the rest of a long run."""
    findings, failures = {}, {}
    # Compiles our bytecode, as installing did for the peers.
    bench.serve_episem("batching", 1, "--plan", "quick", "--limit", 6)
    for name in names:
        start = time.monotonic()
        try:
            findings[name] = MEASURES[name](bench)
        except MeasurementError as error:
            failures[name] = str(error)
        print(f"{name}: {failures.get(name, 'done')} ({time.monotonic() - start:.0f} s)", file=sys.stderr)
    return findings, failures


def print_results(setting: dict[str, Any], findings: dict[str, Findings], failures: dict[str, str]) -> None:
    versions = ", ".join(f"{name} {version}" for name, version in setting["peers"].items())
    paragraphs = [
        QUICK_WARNING if setting["quick"] else "",
        f"Measured on {setting['machine']}." + (f" Peers: {versions}." if versions else ""),
        markdown([row for found in findings.values() for row in found.rows]),
        "\n".join(f"- {name}: {note}" for name, found in findings.items() for note in found.notes),
        *(f"**Not measured: {name}.** {problem}" for name, problem in failures.items()),
    ]
    print("\n\n".join(filter(None, paragraphs)))


def main() -> int:
    arguments = parse_arguments()
    names = [name for name in MEASURES if name in (arguments.only or MEASURES)]
    setting = {
        "quick": arguments.quick,
        "machine": describe_machine(),
        "peers": peers.prepare(arguments.peers.resolve()) if WITH_PEERS.intersection(names) else {},
    }
    with TemporaryDirectory(prefix="episem-benchmark-") as scratch, serving(Path(scratch)) as server:
        bench = Bench(QUICK if arguments.quick else FULL, Path(scratch), arguments.peers.resolve(), server)
        findings, failures = measure_all(names, bench)
    print_results(setting, findings, failures)
    if arguments.json:
        measures = {
            name: {"rows": [row.as_json() for row in found.rows], "raw": found.raw} for name, found in findings.items()
        }
        arguments.json.write_text(json.dumps(setting | {"measures": measures, "failures": failures}, indent=1) + "\n")
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except MeasurementError as error:
        sys.exit(f"Nothing was measured: {error}")
