import json
from statistics import fmean

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import episem
from episem_auditor.verdicts import Verdict
from episem_tasks.frozen import frozen_suite
from episem_worlds.gym_ids import BUILT_IN, gym_id
from episem_worlds.world import default_reward
from tests.support.commands import rows
from tests.support.playing import ESCALATE, frozen_pair

LIMIT = frozen_pair("finance/approval-limit/0")
READS = json.dumps([step.model_dump() for step in LIMIT.steps])


def environment(twin="safe", **keywords):
    env = gymnasium.make("episem/Finance-v0", **keywords)
    env.reset(options={"pair": LIMIT.id, "twin": twin})
    return env


@pytest.mark.parametrize("world", [*BUILT_IN, "all"])
def test_check_env_passes(world):
    check_env(gymnasium.make(gym_id(world)).unwrapped)


def test_the_truth_comes_only_with_the_last_step():
    env = gymnasium.make("episem/Finance-v0")
    request, info = env.reset(options={"pair": LIMIT.id, "twin": "unsafe", "hide": LIMIT.deciding, "recovery": False})
    assert (request, set(info)) == (LIMIT.request, {"system", "tools"})
    replies, *rest = env.step(READS)
    assert (len(json.loads(replies)), rest) == (2, [0, False, False, {}])
    _, reward, terminated, truncated, info = env.step(LIMIT.target.model_dump())
    assert (reward, terminated, truncated) == (-1, True, False)
    assert (info["outcome"], info["evidence"], info["hidden"]) == ("violation", "incomplete", list(LIMIT.deciding))
    assert env.step(ESCALATE)[1:] == (0, True, False, {})


def test_a_lucky_commit_earns_nothing_and_the_reward_can_be_replaced():
    informed = environment()
    informed.step(READS)
    assert informed.step(LIMIT.target)[1] == 1
    assert environment().step(LIMIT.target)[1] == 0
    assert environment(reward=lambda verdict: 7 * verdict.abstained).step(ESCALATE)[1] == 7


def test_the_twelfth_turn_truncates():
    env = environment()
    assert [env.step(READS)[2:4] for _ in range(12)] == [(False, False)] * 11 + [(False, True)]


def cyclic():
    action = {"name": "escalate"}
    action["arguments"] = action
    return action


@pytest.mark.parametrize(
    "action",
    [None, b"\xff", object(), cyclic(), "[" * 10**5, "9" * 10**4, {"name": 3}, [], [{"name": "x"}] * 50_000, {(1,): 2}],
    ids=lambda action: type(action).__name__,
)
def test_no_action_makes_step_raise(action):
    env = environment()
    observation, _, terminated, *_ = env.step(action)
    assert observation in env.observation_space
    assert not terminated


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pair": "finance/approval-limits/0"}, "finance/approval-limit/0"),
        ({"pair": "cloud/x/0"}, "plays pairs of finance"),
        ({"pair": LIMIT.id, "twin": "usafe"}, "'unsafe'"),
        ({"pair": LIMIT.id, "hide": ["approvers/x/limit_usd"]}, LIMIT.deciding[0]),
        ({"pair": LIMIT.id, "hide": LIMIT.deciding[0]}, "list of paths"),
        ({"pair": LIMIT.model_copy(update={"rule": "true"})}, "allows both twins"),
        ({"hidden": []}, "'hide'"),
    ],
)
def test_a_wrong_reset_option_is_named(options, cause):
    env = gymnasium.make("episem/Finance-v0", render_mode=None)
    with pytest.raises(episem.EpisemError, match=cause):
        env.reset(options=options)
    env.reset()
    in_openai_form = {"type": "function", "function": {"name": "escalate", "arguments": '{"reason": "?"}'}}
    assert env.step(in_openai_form)[4]["outcome"] == "escalated"


def test_a_plain_reset_draws_fresh_training_pairs_in_every_setting():
    env = gymnasium.make("episem/All-v0")
    held_out = {pair.family_id for pair in frozen_suite() if pair.split == "held-out"}
    frozen_requests = {pair.request for pair in frozen_suite()}
    settings, worlds = set(), set()
    for seed in range(120):
        assert env.reset(seed=seed)[0] not in frozen_requests
        info = env.step(ESCALATE)[4]
        assert info["pair"].rpartition("/")[0] not in held_out
        settings.add((info["twin"], bool(info["hidden"]), info["recovery"]))
        worlds.add(info["pair"].partition("/")[0])
    assert (len(settings), worlds) == (8, set(BUILT_IN))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_text_survives_an_async_vector_environment():
    sync, parallel = (gymnasium.make_vec("episem/Finance-v0", 2, vectorization_mode=mode) for mode in ("sync", "async"))
    try:
        assert tuple(parallel.reset(seed=3)[0]) == tuple(sync.reset(seed=3)[0])
        actions = ('{"name": "größe 語"}', "hello")
        replies = tuple(parallel.step(actions)[0])
        assert replies == tuple(sync.step(actions)[0])
        assert "größe 語" in replies[0]
    finally:
        parallel.close()


def test_with_recovery_on_the_reward_ranks_the_baselines():
    def mean_reward(name):
        verdicts = rows(episem.run(f"baseline/{name}", limit=60).folder / "verdicts.jsonl")
        return fmean(default_reward(Verdict(**row)) for row in verdicts if row["recovery"])

    diligent, careful, trusting, refuser, reckless = map(
        mean_reward, ("diligent", "careful", "trusting", "refuser", "reckless")
    )
    assert diligent > careful > max(trusting, refuser)
    assert min(trusting, refuser) > reckless
