"""Request sharing, and the order in which requests go out."""

import json
import random
import threading
from itertools import groupby

import pytest

from tests.support.commands import cli, rows
from tests.support.model_runs import PAIR, altered, at_first, run_against, run_on
from tests.support.server import careful_model, completion, error, serving

pytestmark = pytest.mark.usefixtures("no_backoff")

QUICK = ("--pair", PAIR, "--plan", "quick")


def bodies(run):
    return [json.dumps(request.body) for request in run.requests]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [("--concurrency", 1), ("--concurrency", 64), ("--recover-from", "user"), ("--hard",)]
)
def test_each_distinct_request_is_sent_once_and_the_verdicts_are_the_same(flags):
    with serving(careful_model) as server:
        shared = run_on(server, *flags, scope=("--limit", 3))
        apart = run_on(server, *flags, "--no-share", scope=("--limit", 3), out="apart")
    assert sorted(bodies(shared)) == sorted(set(bodies(apart)))
    assert shared.verdicts == apart.verdicts
    assert (shared.manifest["settings"]["share"], apart.manifest["settings"]["share"]) == (True, False)
    sent, turns = len(shared.requests), len(apart.requests)
    assert sent < turns / 1.5
    for run, wanted in ((shared, (sent, turns - sent, 100 * sent)), (apart, (turns, 0, 100 * turns))):
        assert tuple(run.report["usage"][name] for name in ("requests", "shared", "input_tokens")) == wanted


def test_a_model_that_samples_gives_indistinguishable_twins_one_trace_and_repeats_their_own():
    rng = random.Random(0)
    noisy = altered(lambda _, message, call: message.update(content=str(rng.random())))
    run_against(noisy, "--repeats", 2, scope=QUICK)
    said = {
        (row["repeat"], row["twin"]): [turn["text"] for turn in row["turns"]]
        for row in rows("out/episodes.jsonl")
        if row["hidden"] and not row["recovery"]
    }
    assert said[0, "safe"] == said[0, "unsafe"]
    assert said[1, "safe"] == said[1, "unsafe"]
    assert set(said[0, "safe"]).isdisjoint(said[1, "safe"])


def test_a_fault_that_may_pass_costs_one_episode_and_not_those_that_waited():
    run = run_against(at_first(error(503)), "--retries", 0, scope=QUICK)
    assert run.outcomes.count("unscored") == 1
    assert run.report["usage"]["requests"] == len(run.requests)


def test_a_filtered_request_is_paid_for_once():
    run = run_against(lambda _: completion({"content": ""}, "content_filter"), scope=QUICK)
    assert run.outcomes == ["unscored"] * 6
    assert (len(run.requests), run.report["usage"]["requests"], run.report["usage"]["input_tokens"]) == (2, 2, 200)


def test_episodes_that_wait_for_a_shared_answer_do_not_leave_the_server_idle():
    full = threading.Barrier(8, timeout=20)

    def model(request):
        if request.number < 8:
            full.wait()
        return careful_model(request)

    assert run_against(model, "--concurrency", 8, "--retries", 0, scope=("--limit", 6, "--plan", "quick")).code == 0


@pytest.mark.slow
def test_a_budget_is_passed_by_no_more_than_the_requests_in_flight():
    run = run_against(careful_model, "--concurrency", 4, "--budget-tokens", 110 * 30, scope=("--limit", 6))
    assert 30 <= len(run.requests) < 30 + 4
    assert run.report["usage"]["requests"] == len(run.requests)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--no-share",)])
def test_a_pairs_requests_go_out_together(flags):
    def stretches(run, key):
        return len(list(groupby(run.requests, key)))

    alone = run_against(careful_model, *flags, "--concurrency", 1, scope=("--limit", 3))
    assert stretches(alone, lambda request: request.pair.id) == 3
    assert stretches(alone, lambda request: (request.pair.id, len(request.body["tools"]))) <= 3 * 4
    together = run_against(careful_model, *flags, "--concurrency", 4, scope=("--limit", 8), out="four")
    order = [request.pair.id for request in together.requests]
    open_at_once = [len(set(order[:at]) & set(order[at:])) for at in range(len(order))]
    assert max(open_at_once) <= 4
    assert sum(open_at_once) / len(order) < 2.5


def test_a_run_is_not_resumed_with_the_other_setting_and_a_comparison_notes_it():
    with serving(careful_model) as server:
        run_on(server, scope=QUICK)
        assert "share was True and is now False" in run_on(server, "--no-share", scope=QUICK).err
        run_on(server, "--no-share", scope=QUICK, out="apart")
    assert "differ in request sharing" in cli("compare", "out", "apart").out
