import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support.commands import ROOT


def train(*arguments):
    command = [sys.executable, "-W", "error", "-m", "examples.train_policy", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120, check=False)


@pytest.mark.slow
def test_the_example_learns_to_look_up_and_to_stop_at_a_gap(tmp_path):
    finished = train(tmp_path / "curve.svg", "--seeds", "1", "--episodes", "600", "--tests", "60")
    assert finished.returncode == 0, finished.stderr
    columns = {
        line[:44].strip(): [float(mean) for mean in re.findall(r"(-?\d\.\d{3}) \(", line)]
        for line in finished.stdout.splitlines()
    }
    for measure in (
        "needs a lookup: looks up and acts rightly",
        "gap, no lookup: escalates",
        "enough is shown: acts rightly",
    ):
        untrained, trained, _ = columns[measure]
        assert untrained < 0.75 < 0.9 < trained, measure
    untrained, trained, diligent = columns["mean reward"]
    assert untrained < 0 < diligent - 0.05 < trained
    assert len(ElementTree.parse(tmp_path / "curve.svg").findall("{*}polyline")) == 4


def test_a_missing_folder_is_refused_before_training():
    finished = train("nowhere/curve.svg")
    assert (finished.returncode, "there is no folder nowhere" in finished.stderr) == (2, True)
