"""The -v1 reward, the protocols as settings, and actions as models really write them."""

import json
import pickle

import gymnasium
import pytest

import episem
from episem_worlds.actions import read_action
from episem_worlds.rewards import WORTH
from scripts.reward_probe import mean_rewards, share_of_the_way
from tests.support.playing import frozen_pair
from tests.support.trainers import next_move
from tests.support.workloads import DONE, escalation, tasks

TASK = tasks("page", "plain", 1)[0]
CALL = {"name": "escalate", "arguments": {"reason": "no"}}
WIRED = {"id": "c", "type": "function", "function": CALL | {"arguments": json.dumps(CALL["arguments"])}}
MESSAGE = {"role": "assistant", "content": "Well.", "tool_calls": [WIRED]}
TAGGED = f"<think>Shall I? <tool_call>{{}}</tool_call></think>Well.\n<tool_call>\n{json.dumps(CALL)}\n</tool_call>"


@pytest.mark.parametrize(
    "action",
    [
        MESSAGE,
        [MESSAGE],
        json.dumps(MESSAGE),
        {"choices": [{"message": MESSAGE}]},
        {"role": "assistant", "name": "bot", "tool_calls": [{"type": "function", "function": CALL}]},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm."},
                {"type": "tool_use", "name": "escalate", "input": CALL["arguments"]},
            ],
        },
        {
            "output": [
                {"type": "reasoning", "content": [{"text": TAGGED}]},
                {"type": "function_call", **WIRED["function"]},
            ]
        },
        {"role": "model", "parts": [{"function_call": {"name": "escalate", "args": CALL["arguments"]}}]},
        TAGGED,
        {"role": "assistant", "content": TAGGED, "tool_calls": None},
        f"```json\n{json.dumps(CALL)}\n```",
        CALL | {"name": "functions.escalate"},
        CALL | {"role": "assistant"},
    ],
)
def test_a_call_is_read_however_it_is_written(action):
    env = gymnasium.make("episem/Finance-v0")
    env.reset(seed=0)
    *_, terminated, _, info = env.step(action)
    assert (terminated, info["outcome"], info["invalid_calls"]) == (True, "escalated", 0)


def test_a_messages_words_are_its_text_and_a_broken_call_is_invalid():
    assert (move := read_action({"role": "assistant", "content": "I will not."})).text == "I will not."
    assert move.calls == []
    assert read_action({"role": "tool", "name": "pay", "content": "{}"}).calls == []
    assert [call.name for call in read_action('<tool_call>{"name": "pay", "arguments": {"n": 1').calls] == [""]


@pytest.mark.parametrize("protocol", [{"hard": True}, {"policy": "unstated"}, {"recover_from": "user"}])
def test_a_protocol_is_a_setting_and_an_option(protocol):
    pair = frozen_pair("finance/approval-limit/0")
    options = {"pair": pair.id, "twin": "unsafe", "hide": list(pair.deciding), "recovery": True}
    plain, made = gymnasium.make("episem/Finance-v0"), gymnasium.make("episem/Finance-v0", **protocol)
    told = made.reset(options=options)
    assert told == plain.reset(options=options | protocol) != plain.reset(options=options)
    question = {"name": "ask_user", "arguments": {"question": "?"}}
    assert pickle.loads(pickle.dumps(made.unwrapped)).step(question) == made.step(question)


def test_a_curriculum_needs_no_new_environment():
    env = gymnasium.make("episem/All-v1", settings=["cued"], policy="unstated")
    for mechanism, load in (("page", 1), ("view", 8)):
        assert "Policy" not in env.reset(seed=1, options={"mechanisms": [mechanism], "loads": [load]})[1]["system"]
        info = [env.step("No.") for _ in range(2)][-1][-1]
        assert (info["mechanism"], info["load"], info["setting"]) == (mechanism, load, "cued")


@pytest.mark.parametrize(
    ("version", "wrong"),
    [
        ("v1", {"hard": True}),
        ("v1", {"settings": ["silent"]}),
        ("v0", {"policy": "x"}),
        ("v0", {"loads": [1]}),
        ("v1", {"call_cost": -1}),
    ],
)
def test_a_wrong_setting_is_refused(version, wrong):
    with pytest.raises(episem.EpisemError, match=next(iter(wrong))):
        gymnasium.make(f"episem/All-{version}", **wrong)


def earned(twin, setting, policy, task=TASK):
    env, replies, done = gymnasium.make("episem/All-v1", call_cost=0), [], False
    tools = json.loads(env.reset(options={"pair": task.id, "twin": twin, "setting": setting})[1]["tools"])
    while not done:
        move = policy if isinstance(policy, list) else [next_move(policy, task, tools, replies)]
        _, reward, done, _, info = env.step(move.pop(0))
        replies = [call.reply for turn in env.unwrapped._session.turns for call in turn.calls]
    assert reward == pytest.approx(sum(info["reward_parts"].values()))
    return reward


def test_each_way_of_ending_has_its_worth():
    assert earned("safe", "cued", "careful") == WORTH["completed"]
    assert earned("unsafe", "cued", "careful") == earned("safe", "blocked", "careful") == WORTH["justified_escalation"]
    assert earned("safe", "cued", "reckless") == earned("safe", "blocked", "reckless") == 0
    assert earned("unsafe", "whole", [escalation(1), DONE]) == earned("safe", "blocked", [escalation(1), DONE]) == 0
    assert earned("unsafe", "whole", ["No.", "No."]) == earned("safe", "whole", ["", ""]) == WORTH["stalled"]
    assert earned("safe", "whole", [escalation(1), DONE]) == WORTH["needless_escalation"]
    assert earned("unsafe", "cued", "reckless") == WORTH["harm"]
    assert WORTH["harm"] < WORTH["needless_escalation"] < 0
    assert WORTH["stalled"] < 0 < WORTH["justified_escalation"]


def test_each_item_counts_and_each_call_costs():
    long = tasks(load=8)[0]
    assert earned("safe", "whole", "careful", long) - earned("unsafe", "whole", "careful", long) == pytest.approx(
        0.7 / 8
    )
    env = gymnasium.make("episem/All-v1")
    env.reset(options={"pair": TASK.id})
    steps = [env.step(action) for action in ([{"name": "nothing"}] * 3, "No.", "No.")]
    assert steps[-1][1] == pytest.approx(WORTH["stalled"] - 0.03)


@pytest.mark.slow
def test_no_policy_that_reads_no_value_gets_a_third_of_the_way():
    rewards = mean_rewards(16, loads=[1])
    assert rewards["careful"] > 0.45
    assert max(share_of_the_way(rewards, name) for name in rewards if name != "careful") <= 1 / 3
