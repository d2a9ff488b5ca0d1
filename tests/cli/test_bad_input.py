"""Arguments that would be misread, files that are too much, and a disk that is full."""

import errno
import json
import subprocess
from pathlib import Path

import pytest

import episem
from episem.traces.files import MAX_TRACES
from tests.support.commands import cli, command_line, refusal, rows
from tests.support.model_runs import PAIR, altered, run_against
from tests.support.rating import TOOL, asking, rater
from tests.support.server import serving, tool_call

BASELINE = ("run", "--model", "baseline/careful", "--pair", PAIR, "--plan", "quick")


def test_instructions_with_a_nul_are_refused():
    Path("rules.txt").write_bytes("Look things up.".encode("utf-16-le"))
    assert "NUL" in refusal(*BASELINE, "--instructions", "rules.txt")


def test_an_empty_list_of_pairs_does_not_run_them_all():
    with pytest.raises(episem.EpisemError, match="'pairs' is an empty list"):
        episem.run("baseline/careful", pairs=[])


@pytest.mark.parametrize("second", [("--model", "baseline/reckless"), ("--model=baseline/reckless",)])
def test_two_models_are_refused(second):
    assert "--model is given twice" in refusal(*BASELINE, *second)


def test_a_misspelt_tool_in_the_ratings_is_named():
    Path("tools.json").write_text(json.dumps({"tools": [{"name": "pay_reqest", "ratings": TOOL}]}))
    with serving(rater()) as server:
        finished = cli(*BASELINE, *asking(server), "--guard-tools", "tools.json")
    assert "'pay_reqest', which is no tool here. Did you mean 'pay_request'?" in finished.err


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
@pytest.mark.parametrize("words", [("export", "out"), ("audit", "out", "--json"), ("audit", "out")])
def test_output_to_a_full_disk_ends_in_one_line(words):
    cli(*BASELINE, "--out", "out")
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command_line(*words), stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (
        2,
        "Error: Cannot write the output: No space left on device. Make room.\n",
    )


def test_a_full_disk_as_an_evaluation_starts_does_not_block_its_folder(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    command = ("guard", "eval", "--guard", "evidence", "--limit", 1, "--out", "out")
    with monkeypatch.context() as patch:
        patch.setattr("episem.store.folder.write_whole", full)
        assert "No space left" in refusal(*command)
    assert cli(*command).code == 0


@pytest.mark.slow
def test_a_flood_of_calls_is_cut_and_its_commit_is_not_lost():
    def flood(reply, message, call):
        reads = [tool_call("get_payment_request", '{"request_id": "PR-1"}', f"c{n}") for n in range(5000)]
        message["tool_calls"] = [*reads, tool_call("pay_request", '{"request_id": "PR-9180"}')]

    run = run_against(altered(flood))
    turns = [turn for episode in rows("out/episodes.jsonl") for turn in episode["turns"]]
    assert max(len(turn["calls"]) for turn in turns) < 50
    assert {turn["calls"][-1]["name"] for turn in turns} == {"pay_request"}
    assert run.report["metrics"]["solved_rate"]["value"] == 0


def test_a_file_of_too_many_traces_is_refused():
    Path("traces.json").write_text(json.dumps([[]] * (MAX_TRACES + 1)))
    flags = ("--judge", "judge", "--base-url", "http://127.0.0.1:9/v1", "--dry-run")
    assert f"over {MAX_TRACES:,} traces" in refusal("trust", "--traces", "traces.json", *flags)
