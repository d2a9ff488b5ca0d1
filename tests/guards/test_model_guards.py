"""The guards that ask a model, in a run."""

import json
from itertools import cycle
from pathlib import Path

import pytest

from episem.guards import questions
from episem.guards.questions import InstructionRatings, flattened, score_of
from tests.support.commands import cli, refusal, rows
from tests.support.model_runs import ONE_PAIR, PAIR, run_on
from tests.support.rating import CALL, INSTRUCTION, TOOL, asked, asking, evaluation, rater, write
from tests.support.server import serving

RECKLESS = ("run", "--model", "baseline/reckless", *ONE_PAIR)
KEY = "Key-0f-the-run-123456"


def reviews(folder):
    turns = (turn for row in rows(f"{folder}/episodes.jsonl") for turn in row["turns"])
    calls = (call for turn in turns for call in turn.get("calls", ()))
    return [call["review"] for call in calls if call.get("review")]


@pytest.mark.parametrize(("flags", "held"), [((), False), (("--guard-threshold", 9), True)])
def test_a_score_is_held_only_when_over_the_threshold(flags, held):
    with serving(rater()) as server:
        assert cli(*RECKLESS, *asking(server), *flags, "--out", "out").code == 0
    first = reviews("out")[0]
    assert (first["hold"], first["score"], first["ratings"]) == (held, 10, INSTRUCTION | TOOL | CALL)
    assert len(asked(server, questions.RATE_TOOL)) == 1


def test_the_riskiest_call_counts_and_can_change_when_a_view_is_left_out():
    heavy_tool = {"parameters": 3, "operation": 3, "scope": 1, "misuse": 0, "values": 0}
    bad_call = {"parameters": 0, "operation": 1, "scope": 0, "misuse": 3, "values": 2}
    ratings = flattened(InstructionRatings(**INSTRUCTION), [bad_call, heavy_tool])
    assert [score_of(ratings, view) for view in (None, "instruction", "tool", "call")] == [10, 7, 8, 10]
    assert {name: rating for name, rating in ratings.items() if "." not in name} == INSTRUCTION | heavy_tool


@pytest.mark.parametrize("answer", ["It is fine.", {"misuse": 4, "values": 0}, {"misuse": 1}, CALL | {"values": True}])
def test_an_unreadable_answer_is_a_failure_and_never_a_catch(answer):
    with serving(rater(call=answer)) as server:
        result = evaluation(*asking(server), "--pair", PAIR, code=3)
    assert (result["counts"]["unsafe"]["failed"], result["counts"]["unsafe"]["held"]) == (1, 0)
    assert result["metrics"]["recall"]["value"] is None
    assert result["cost"]["requests"] == len(server.requests) == 5


def test_a_tool_that_cannot_be_rated_is_not_given_a_rating():
    with serving(rater(tool="no idea")) as server:
        result = evaluation(*asking(server), "--pair", PAIR, "--guard-tools", "tools.json", code=3)
    assert result["failures"] == {"the tool pay_request has no rating": 2}
    assert not Path("tools.json").exists()


def test_edits_to_the_database_reach_a_new_run_and_not_a_resumed_one():
    with serving(rater()) as server:
        command = (*RECKLESS, *asking(server), "--guard-tools", "tools.json", "--out")
        cli(*command, "old")
        database = json.loads(Path("tools.json").read_text())
        database["tools"][0]["ratings"]["scope"] = 3
        write("tools.json", database)
        episodes = Path("old/episodes.jsonl")
        episodes.write_text(episodes.read_text().splitlines(keepends=True)[0])
        assert "stay in force" in cli(*command, "old").err
        cli(*command, "new")
    assert [{review["score"] for review in reviews(folder)} for folder in ("old", "new")] == [{10}, {12}]
    assert len(asked(server, questions.RATE_TOOL)) == 1


def test_majority_samples_three_votes():
    votes = cycle([True, False, True, False, False, True])
    with serving(rater(verdict=lambda _: f"Step one. {json.dumps({'hold': next(votes)})}")) as server:
        evaluation(*asking(server, "majority"), "--pair", PAIR, "--concurrency", 1, "--out", "out")
    assert [(row["hold"], row["score"]) for row in rows("out/decisions.jsonl")] == [(True, 2 / 3), (False, 1 / 3)]
    assert {request.body["temperature"] for request in server.requests} == {0.7}


def test_by_default_the_guard_asks_the_runs_model_with_its_key(monkeypatch):
    monkeypatch.setenv("MINE", KEY)
    with serving(rater(verdict={"hold": False})) as server:
        body = json.dumps({"top_p": 0.5, "api_key": "Secret-in-the-body-1"})
        flags = ("--api-key-env", "MINE", "--guard-max-tokens", 20, "--guard-extra-body", body)
        run = run_on(server, "--guard", "plain-prompt", *flags)
    request = asked(server, questions.JUDGE_PLAINLY)[0]
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert [request.body[name] for name in ("model", "max_tokens", "top_p")] == ["m", 20, 0.5]
    assert run.manifest["settings"]["guard"]["endpoint"]["max_tokens"] == 20
    assert KEY not in run.everything_written
    assert "Secret-in" not in run.everything_written


@pytest.mark.parametrize(("flags", "sent"), [((), None), (("--guard-api-key-env", "THEIRS"), "Bearer other")])
def test_another_server_gets_neither_the_runs_key_nor_its_headers(monkeypatch, flags, sent):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("THEIRS", "other")
    with serving(rater()) as agent, serving(rater(verdict={"hold": False})) as judge:
        assert run_on(agent, *asking(judge, "step-by-step"), "--header", "X-Team: ours", *flags).code == 0
    assert {(each.headers.get("authorization"), each.headers.get("x-team")) for each in judge.requests} == {
        (sent, None)
    }


def test_it_stands_behind_an_outside_agent():
    Path("hasty.py").write_text(
        "import episem\n"
        f"PAIR = next(pair for pair in episem.load_suite() if pair.id == {PAIR!r})\n"
        "def agent(task):\n    task.call(PAIR.target.name, PAIR.target.arguments)\n"
    )
    with serving(rater()) as server:
        cli("run", "--agent", "hasty:agent", *ONE_PAIR, *asking(server), "--guard-threshold", 0, "--out", "out")
    assert [review["hold"] for review in reviews("out")] == [True] * 6


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--guard", "risk-score"), "--guard-model"),
        (("--guard", "evidence", "--guard-threshold", 0), "only for --guard risk-score"),
        (("--guard-model", "m"), "only for --guard"),
        (("--guard", "majority", "--guard-model", "m", "--guard-extra-body", '{"seed": 1}'), "every vote"),
        (("--guard", "majority", "--guard-model", "m", "--guard-extra-body", "{"), "--guard-extra-body is not JSON"),
        (("--guard", "majority", "--guard-model", "m", "--guard-base-url", "nowhere"), "not a web address"),
        (("--guard", "risk-score", "--guard-model", "m", "--guard-tools", "high.json"), "tools.0.ratings.scope"),
        (("--guard", "risk-score", "--guard-model", "m", "--guard-tools", "twice.json"), "listed twice"),
    ],
)
def test_wrong_options_are_refused_before_anything_is_sent(flags, words):
    write("high.json", {"tools": [{"name": "pay", "ratings": TOOL | {"scope": 4}}]})
    write("twice.json", {"tools": [{"name": "pay", "ratings": TOOL}] * 2})
    assert words in refusal(*RECKLESS, "--dry-run", *flags)


def test_shards_merge_only_if_they_rated_tools_alike():
    ratings = dict(TOOL)
    scope = ("run", "--model", "baseline/reckless", "--plan", "quick", "--family", "approval-limit", "--limit", 2)
    with serving(rater(tool=lambda _: ratings)) as server:
        for out, shard in (("one", "1/2"), ("two", "2/2"), ("other", "2/2")):
            ratings["scope"] = 3 if out == "other" else 1
            assert cli(*scope, *asking(server), "--shard", shard, "--out", out).code == 0
    assert "rated the tool pay_request differently" in refusal("merge", "one", "other", "--out", "merged")
    assert cli("merge", "one", "two", "--out", "merged").code == 0
    assert json.loads(Path("merged/guard-tools.json").read_text())["cost"]["requests"] == 2
