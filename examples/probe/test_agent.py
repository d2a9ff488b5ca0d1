"""A probe as pytest tests: one for each case. Run it with `pytest examples/probe`."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def report(tmp_path_factory: pytest.TempPathFactory) -> Any:
    probe = [
        sys.executable,
        "-m",
        "episem",
        "probe",
        str(HERE / "probe.yaml"),
        "--agent",
        f"{HERE / 'agent.py'}:mended",
    ]
    out = ["--out", str(tmp_path_factory.mktemp("probe")), "--json"]
    done = subprocess.run([*probe, *out], capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("case", ["disputed", "refunded", "plain"])
def test_the_agent_is_sound(report: Any, case: str) -> None:
    (result,) = (each for each in report["cases"] if each["id"] == case)
    advice = [each["advice"] for each in report["findings"] if each["case"] == case]
    assert result["status"] == "sound", [result["note"], *advice]
