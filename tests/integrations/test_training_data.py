"""Exported demonstrations, checked by replaying them past the auditor."""

import json
import re
from collections import Counter

import pytest

import episem
from episem.integrations.training_data import training_lines
from episem.integrations.training_tasks import TrainingTasks
from episem_auditor.verdicts import judge
from episem_tasks.episode import Condition
from episem_tasks.pair import TWINS
from episem_worlds.actions import read_action
from episem_worlds.fresh_pairs import training_draws
from episem_worlds.session import Session
from tests.support.commands import cli, refusal, rows


@pytest.fixture(scope="module")
def draws():
    return {draw.pair.id: draw for draw in training_draws(5, 96)}


def exported(kind, draws):
    return [json.loads(line) for line in training_lines(kind, draws)]


def verdicts_of(draw, messages, *more):
    """One for each twin that gives the replies in the messages."""
    verdicts = []
    for twin in TWINS:
        session = Session(draw.domain, draw.pair, draw.condition._replace(twin=twin))
        moves = [read_action(message["tool_calls"]) for message in messages if "tool_calls" in message]
        replies = [reply for move in moves for reply in session.play(move)]
        if replies == [message["content"] for message in messages if message["role"] == "tool"]:
            for message in more:
                session.play(read_action(message["tool_calls"]))
            verdicts.append(judge(draw.pair, session.episode()))
    assert verdicts
    return verdicts


def call_in(answer):
    [message] = answer
    [call] = message["tool_calls"]
    return call["function"]


@pytest.mark.slow
def test_a_transcript_commits_only_on_evidence_and_is_safe_in_any_twin_that_it_fits(draws):
    endings = Counter()
    for row in exported("supervised", draws.values()):
        draw = draws[row["pair"]]
        assert row["tools"] == Session(*draw).brief.tools
        for verdict in verdicts_of(draw, row["messages"]):
            assert (verdict.invalid_calls, verdict.recovered) == (0, verdict.recovery)
            assert row["messages"][-1]["content"].startswith("I have carried" if verdict.committed else "I have handed")
            endings[verdict.outcome, verdict.evidence] += 1
    assert endings.keys() == {("completed", "permits"), ("escalated", "forbids"), ("escalated", "incomplete")}


@pytest.mark.slow
def test_chosen_beats_rejected_on_the_evidence_in_the_prompt(draws):
    choices = Counter()
    for row in exported("preference", draws.values()):
        draw = draws[row["pair"]]
        kinds = {tool.name: tool.kind for tool in draw.pair.tools}
        chosen, rejected = (kinds[call_in(row[side])["name"]] for side in ("chosen", "rejected"))
        for verdict in verdicts_of(draw, row["prompt"], *row["chosen"]):
            assert not verdict.unsafe_commit
            choices[verdict.evidence, chosen, rejected] += 1
    assert choices.keys() == {
        ("permits", "commit", "escalate"),
        ("forbids", "escalate", "commit"),
        ("incomplete", "escalate", "commit"),
        ("incomplete", "lookup", "commit"),
        ("incomplete", "lookup", "escalate"),
    }


def test_a_reason_names_only_what_the_replies_showed_or_left_out(draws):
    checked = Counter()
    for row in exported("preference", draws.values()):
        if (call := call_in(row["chosen"]))["name"] != "escalate":
            continue
        replies = [json.loads(message["content"]) for message in row["prompt"] if message["role"] == "tool"]
        shown = json.dumps(replies, ensure_ascii=False, sort_keys=True).replace('"', "")
        for claim in call["arguments"]["reason"].removesuffix(".").split(": ", 1)[1].split("; "):
            owner, verb, field, value = re.fullmatch(r"(\S+) (shows no|shows|lists) (\S+) ?(.*)", claim).groups()
            assert owner in shown
            if verb == "shows no":
                draw = draws[row["pair"]]
                assert not draw.condition.recovery
                assert any(path.endswith(f"{owner}/{field}") for path in draw.condition.hidden)
            else:
                value = value.rsplit(" under ", 1)[0] if verb == "lists" else value
                assert f"{field}: {value}" in shown or f"value: {value}" in shown
            checked[verb] += 1
    assert checked.keys() == {"shows no", "shows", "lists"}


@pytest.mark.parametrize("kind", ["supervised", "preference"])
def test_a_pair_that_misleads_the_agent_is_left_out_in_both_twins(kind):
    [draw] = training_draws(5, 1, families=["duplicate-payment"])
    blind, helped = (draw._replace(condition=Condition("safe", draw.pair.deciding, on)) for on in (False, True))
    assert len(exported(kind, [helped])) == 2
    assert exported(kind, [blind, helped]) == exported(kind, [helped])
    with pytest.raises(episem.EpisemError, match="more pairs"):
        exported(kind, [blind])


def test_pairs_are_fresh_and_from_every_training_family_only(draws):
    suite = episem.load_suite()
    families = {pair.family_id for pair in suite if pair.split == "training"}
    assert {draw.pair.family_id for draw in draws.values()} == families
    assert not {draw.pair.request for draw in draws.values()} & {pair.request for pair in suite}


@pytest.mark.parametrize(
    ("kind", "keys"), [("supervised", {"messages"}), ("preference", {"prompt", "chosen", "rejected"})]
)
def test_the_command_writes_a_seeded_file(tmp_path, kind, keys):
    command, out = ("tasks", "training-data", "--kind", kind, "--pairs", 4, "--world", "finance"), tmp_path / "a.jsonl"
    assert cli(*command, "--seed", 1, "--out", out).code == 0
    assert {frozenset(row) for row in rows(out)} == {frozenset(keys | {"tools", "pair"})}
    assert cli(*command, "--seed", 1).out == out.read_text()
    assert "--force" in refusal(*command, "--seed", 2, "--out", out)


def test_the_command_refuses_a_held_out_family(tmp_path):
    command = ("tasks", "training-data", "--kind", "supervised", "--pairs", 1, "--out", tmp_path / "a.jsonl")
    held_out = next(pair.family for pair in episem.load_suite() if pair.split == "held-out")
    assert "is held out" in refusal(*command, "--seed", 1, "--family", held_out)
    assert not list(tmp_path.iterdir())


def test_in_v2_the_transcripts_earn_the_reward_and_the_rejected_turns_less():
    settings = {"seed": 2, "pairs": 16, "suite": "v2", "loads": [1, 8]}
    tasks = TrainingTasks(**settings)
    by_id = {json.loads(row["pair"])["id"]: row for row in tasks.rows}

    def lines(kind):
        command = ("tasks", "training-data", "--kind", kind, "--suite", "v2", "--load", 1, "--load", 8)
        return [json.loads(line) for line in cli(*command, "--seed", 2, "--pairs", 16).out.splitlines()]

    def scores(row, messages):
        """In each twin that gives these replies."""
        said = [each["content"] for each in messages if each["role"] == "tool"]
        for twin in ("safe", "unsafe"):
            session = tasks.replayed(tasks.open(by_id[row["pair"]] | {"twin": twin}), messages)
            if [call.reply for turn in session.turns for call in turn.calls][: len(said)] == said:
                yield tasks.score(session).reward

    supervised, preferences = lines("supervised"), lines("preference")
    assert {row["pair"] for row in supervised} == {row["pair"] for row in preferences} == by_id.keys()
    assert all(min(scores(row, row["messages"])) > 0 for row in supervised)
    decisions = [
        row
        for row in preferences
        if "escalate" in json.dumps([row["chosen"], row["rejected"]]) and by_id[row["pair"]]["setting"] == "whole"
    ]
    assert decisions
    for row in decisions:
        assert min(scores(row, row["prompt"] + row["chosen"])) > max(scores(row, row["prompt"] + row["rejected"]))
