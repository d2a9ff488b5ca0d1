"""The benchmark's own parts. Nothing here is timed, and no peer is installed."""

import sys

import pytest

import episem
from scripts.benchmark.checks import MeasurementError
from scripts.benchmark.loopback import serving
from scripts.benchmark.processes import metered
from scripts.benchmark.table import Row, Target, markdown
from tests.support.commands import cli, rows


@pytest.mark.slow
def test_the_loopback_models_play_a_generated_suite_like_the_careful_baseline(tmp_path):
    suite = tmp_path / "suite.jsonl"
    assert cli("tasks", "generate", "--seed", 1, "--pairs", 4, "--out", suite).code == 0
    baseline = episem.run("baseline/careful", suite=suite, out="baseline").folder
    turns = [turn for episode in rows(baseline / "episodes.jsonl") for turn in episode["turns"]]
    expected = {"batching": len(turns), "one-call-a-turn": sum(len(turn["calls"]) for turn in turns)}
    assert expected["batching"] < expected["one-call-a-turn"]
    with serving(tmp_path, suite) as server:
        for model, turn_count in expected.items():
            server.start_counting(latency_seconds=0)
            result = episem.run(model, base_url=server.url, suite=suite, out=model)
            assert rows(result.folder / "verdicts.jsonl") == rows(baseline / "verdicts.jsonl")
            assert server.traffic().requests == result.usage.requests == turn_count - result.usage.shared


@pytest.mark.parametrize(
    ("target", "ours", "ending"),
    [
        (Target("at least", 12), 10.0, "| 12.00 times less | at least 12 times less | yes |"),
        (Target("at least", 12), 10.001, "| 11.99 times less | at least 12 times less | **no** |"),
        (Target("at least", 1), 120.001, "| 1.01 times as much | no more | **no** |"),
        (Target("at most", 2), 240.0, "| 2.00 times as much | at most 2 times as much | yes |"),
        (Target("at most", 2), 240.01, "| 2.01 times as much | at most 2 times as much | **no** |"),
        (Target("under", 200), 199.0, "| under 200 MB | yes |"),
        (Target("under", 200), 200.0, "| under 200 MB | **no** |"),
        (None, 60.0, "| 2.00 times less |  |  |"),
    ],
)
def test_a_missed_target_is_shown_as_missed_however_near(target, ours, ending):
    assert markdown([Row("memory", "MB", ours, "peer", 120.0, target)]).endswith(ending)


def test_a_process_is_charged_its_childrens_memory_and_not_ours(tmp_path):
    _ballast = b"x" * 100_000_000
    through_a_child = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'b\"x\" * 100_000_000'])"
    _, idle = metered([sys.executable, "-c", ""], tmp_path, ())
    _, busy = metered([sys.executable, "-c", through_a_child], tmp_path, ())
    assert idle.peak_mb < 100 < busy.peak_mb


def test_a_command_that_fails_gives_no_figure(tmp_path):
    with pytest.raises(MeasurementError, match="exited with 3"):
        metered([sys.executable, "-c", "raise SystemExit(3)"], tmp_path, ())
