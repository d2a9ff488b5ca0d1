"""With `--json`, standard output is one JSON value and nothing else."""

import json
from pathlib import Path

import episem
from episem_tasks.pair import Pair
from tests.support.commands import ROOT, cli, report
from tests.support.model_runs import PAIR

ONE = ("--plan", "quick", "--pair", PAIR)


def printed(*arguments, code=0):
    finished = cli(*arguments, "--json")
    assert finished.code == code, finished
    return json.loads(finished.out)


def test_run_and_audit_print_the_report():
    result = printed("run", "--model", "baseline/careful", "--out", "out", *ONE)
    assert result == report("out") | {"folder": "out", "stopped": "", "gates": []}
    assert printed("audit", "out") == result
    Path("out/episodes.jsonl").write_text("")
    assert printed("audit", "out", code=3)["complete"] is False


def test_a_dry_run_prints_the_forecast():
    forecast = printed("run", "--model", "ollama/m", "--dry-run", *ONE)
    assert (forecast["pairs"], forecast["episodes"], forecast["cost_usd"]) == (1, {"low": 6, "high": 6}, None)
    assert forecast["requests"]["low"] > 0
    scripted = printed("run", "--model", "baseline/careful", "--dry-run", *ONE)
    assert scripted["requests"] == scripted["input_tokens"] == scripted["cost_usd"] == {"low": 0, "high": 0}


def test_tasks_list_and_show():
    listed = printed("tasks", "list", "--family", "approval-limit")
    assert (len(listed), listed[0]["id"]) == (5, PAIR)
    assert Pair.model_validate(printed("tasks", "show", PAIR)) in episem.load_suite()


def test_tasks_validate_lists_problems_by_pair():
    pair = printed("tasks", "show", PAIR)
    Path("suite.json").write_text(json.dumps(pair))
    assert printed("tasks", "validate", "suite.json")["valid"] is True
    Path("suite.json").write_text(json.dumps(pair | {"rule": "true"}))
    result = printed("tasks", "validate", "suite.json", code=2)
    assert (result["valid"], list(result["problems"])) == (False, [PAIR])


def test_what_a_world_prints_stays_out_of_the_json():
    Path("noisy.py").write_text((ROOT / "examples" / "library.py").read_text() + "\nprint('loaded')\n")
    assert printed("tasks", "list", "--world", "noisy.py")[0]["world"] == "library"
    assert printed("run", "--model", "baseline/careful", "--world", "noisy.py", "--limit", 1)["complete"]


def test_wrong_usage_prints_nothing():
    assert cli("audit", "nowhere", "--json")[:2] == (2, "")
