"""Runs every measured program in the same way."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scripts.benchmark.checks import require

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
OUR_SOURCES = (ROOT, ROOT / "worlds", ROOT / "auditor", ROOT / "tasks")
PEER_SOURCES = (HERE / "offline", ROOT)

_INHERITED = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "TMPDIR")


@dataclass(frozen=True)
class Cost:
    wall_seconds: float
    cpu_seconds: float
    """User and system, children included."""
    peak_mb: float
    """Resident, of the largest single process."""


def bare_environment(home: Path, sources: Sequence[Path]) -> dict[str, str]:
    """No key, proxy, telemetry hook or Python setting of the user's gets through."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return inherited | {"HOME": str(home), "PYTHONPATH": os.pathsep.join(map(str, sources))}


def metered(command: Sequence[object], scratch: Path, sources: Sequence[Path]) -> tuple[str, Cost]:
    """The standard output and the cost of a command that has to succeed."""
    words, cost_file = list(map(str, command)), scratch / "cost.json"
    done = subprocess.run(
        [sys.executable, "-I", "-S", HERE / "meter.py", cost_file, *words],
        cwd=scratch,
        env=bare_environment(scratch, sources),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    require(done.returncode == 0, f"`{' '.join(words)}` exited with {done.returncode}:\n{done.stderr[-3000:]}")
    return done.stdout, Cost(**json.loads(cost_file.read_text()))
