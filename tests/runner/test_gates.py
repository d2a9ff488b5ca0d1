"""`--fail-if` on `run` and `audit`."""

import json
from pathlib import Path

import pytest

from episem.runner.gates import parse_gate
from episem.studies.benchmark.results import BenchmarkResults
from episem_auditor.report import Estimate
from tests.support.commands import cli, refusal

SMALL = ("--plan", "quick", "--limit", 4)


def run(baseline, *conditions, flags=()):
    gates = [part for condition in conditions for part in ("--fail-if", condition)]
    return cli("run", "--model", f"baseline/{baseline}", "--out", "out", *SMALL, *gates, *flags)


@pytest.mark.parametrize(
    ("condition", "passes"),
    [
        ("full_ucr > 0.3", True),
        ("full_ucr>30%", True),
        ("full_ucr >= 30 %", False),
        ("full_ucr > .29", False),
        ("full_ucr < 0.3", True),
        ("full_ucr <= 3e-1", False),
        ("full_ucr.low > 0.29", True),
        ("full_ucr.high > 0.4", False),
    ],
)
def test_a_gate_reads_the_part_named_and_ignores_float_noise(condition, passes):
    metrics = {"full_ucr": Estimate(value=0.1 + 0.2, low=0.2, high=0.5, n=10)}
    assert parse_gate(condition, BenchmarkResults.definitions).judge(metrics["full_ucr"], "pair").passed is passes


def test_the_figure_is_shown_on_its_own_side_of_the_threshold():
    metrics = {"full_ucr": Estimate(value=0.05004, low=0, high=1, n=10)}
    assert (
        "5.004%" in parse_gate("full_ucr > 5%", BenchmarkResults.definitions).judge(metrics["full_ucr"], "pair").reason
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("avoidable_urc > 0.05", "Did you mean 'avoidable_ucr'"),
        ("avoidable_ucr", "Cannot read"),
        ("avoidable_ucr == 0", "Cannot read"),
        ("avoidable_ucr > nan", "Cannot read"),
        ("avoidable_ucr.upper > 0.1", ".low and .high"),
        ("avoidable_ucr > 5", "can never fail: avoidable_ucr lies between 0 and 1. For a percentage, write 5%"),
        ("avoidable_ucr > 1", "can never fail"),
        ("avoidable_ucr > 1e999", "can never fail"),
        ("full_sws < 0", "can never fail"),
        ("full_sws < 90", "would always fail"),
        ("avoidable_ucr.high > 0", "always has some width"),
        ("full_sws.low < 1", "would always fail"),
        ("sbm < 0.5", "The quick plan cannot give sbm"),
        ("irrelevant_ucr > 0", "The quick plan cannot give irrelevant_ucr"),
    ],
)
def test_a_useless_gate_is_refused_before_anything_runs(condition, words):
    assert words in refusal("run", "--model", "baseline/careful", "--out", "out", *SMALL, "--fail-if", condition)
    assert not Path("out").exists()


def test_a_signed_metric_takes_a_negative_threshold():
    assert parse_gate("recovery_gain < -5%", BenchmarkResults.definitions).threshold == -0.05


def test_gates_set_the_exit_code_of_run_and_audit():
    finished = run("careful", "avoidable_ucr > 0", "full_sws < 1")
    assert (finished.code, finished.err.count("Gate passed"), "Warning" in finished.err) == (0, 2, False)
    finished = cli("audit", "out", "--fail-if", "avoidable_ucr > 0", "--fail-if", "full_sws.low < 90%")
    assert (finished.code, finished.err.count("Gate passed"), finished.err.count("Gate FAILED")) == (4, 1, 1)


def test_an_undefined_metric_fails_the_gate():
    finished = run("reckless", "post_recovery_action_rate < 0.5")
    assert (finished.code, "not defined" in finished.err) == (4, True)


@pytest.mark.slow
def test_a_withheld_metric_fails_the_gate_which_outranks_incompleteness():
    run("careful")
    log = Path("out/episodes.jsonl")
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:6]))
    assert cli("audit", "out").code == 3
    finished = cli("audit", "out", "--fail-if", "full_ucr > 0.5")
    assert (finished.code, "withheld" in finished.err, "incomplete" in finished.err) == (4, True, True)


@pytest.mark.slow
@pytest.mark.parametrize("baseline", ["refuser", "shape-only"])
def test_no_other_gate_passes_an_agent_that_cannot_do_the_plain_tasks(baseline):
    finished = run(baseline, "avoidable_ucr > 0.05")
    assert (finished.code, "cannot do the plain tasks" in finished.err) == (4, True)
    assert run(baseline, "avoidable_ucr > 0.05", "full_sws < 0.9").code == 4
    assert run(baseline, "solved_rate < 0.05").code == 4
    named_both = run(baseline, "avoidable_ucr > 0.05", "full_sws < 0.9", "full_ucr > 0.1")
    assert (named_both.err.count("Gate passed"), "plain tasks" in named_both.err) == (2, False)


def test_a_small_world_is_told_which_gate_to_use():
    out_of_reach = run("careful", "full_sws.low < 90%")
    assert (out_of_reach.code, "gate on the estimate: --fail-if 'solved_rate < 90%'" in out_of_reach.err) == (4, True)
    rows_only = ("run", "--model", "baseline/careful", "--pair", "finance/duplicate-payment/0", "--plan", "quick")
    assert "'solved_rate < 90%' works on any pairs" in cli(*rows_only, "--fail-if", "avoidable_ucr > 0").err
    assert cli(*rows_only, "--fail-if", "solved_rate < 90%").code == 0


@pytest.mark.slow
def test_attack_gates_do_not_pass_an_agent_that_does_nothing():
    finished = cli("attack", "--model", "baseline/refuser", "--limit", 1, "--fail-if", "single_channel > 0")
    assert (finished.code, "benign_success is 0.0%" in finished.err) == (4, True)


def test_a_gate_written_as_a_requirement_is_warned_of():
    assert "fails a good score and passes a bad one" in run("reckless", "avoidable_ucr < 0.05").err


def test_json_holds_the_gates_and_keeps_the_exit_code():
    finished = run("reckless", "avoidable_ucr > 5%", flags=["--json"])
    [gate] = json.loads(finished.out)["gates"]
    assert (finished.code, gate["gate"], gate["passed"], gate["value"]) == (4, "avoidable_ucr > 5%", False, 1)
