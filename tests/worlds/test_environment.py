import copy
import json
import pickle
from collections import Counter
from itertools import product
from statistics import fmean

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import episem
from episem_auditor.verdicts import Verdict
from episem_tasks.frozen import frozen_suite
from episem_worlds.gym_ids import BUILT_IN, gym_id
from episem_worlds.world import default_reward
from tests.support.commands import rows
from tests.support.playing import ESCALATE, frozen_pair

LIMIT = frozen_pair("finance/approval-limit/0")
READS = json.dumps([step.model_dump() for step in LIMIT.steps])
IDS = [gym_id(world) for world in (*BUILT_IN, "all")]


def environment(twin="safe", **keywords):
    env = gymnasium.make("episem/Finance-v0", **keywords)
    env.reset(options={"pair": LIMIT.id, "twin": twin})
    return env


def drawn(count, **keywords):
    env = gymnasium.make("episem/All-v0", **keywords)
    for seed in range(count):
        env.reset(seed=seed)
        yield env.step(ESCALATE)[4]


@pytest.mark.parametrize("env_id", IDS)
def test_check_env_passes(env_id):
    check_env(gymnasium.make(env_id).unwrapped)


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


@pytest.mark.slow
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
        (["pair"], "as a dict"),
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


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"worlds": ["finanse"]}, "'finance'"),
        ({"worlds": "finance"}, "list of one or more"),
        ({"worlds": []}, "list of one or more"),
        ({"split": "heldout"}, "'held-out'"),
        ({"unsafe_share": 50}, "`unsafe_share` as a number from 0 to 1"),
        ({"recovery_share": float("nan")}, "`recovery_share`"),
        ({"mask_size": 1.5}, "`mask_size`"),
        ({"mask_size": True}, "`mask_size`"),
        ({"lookup_cost": -1}, "`lookup_cost`"),
        ({"lookup_cost": float("inf")}, "`lookup_cost`"),
        ({"reward": 1}, "`reward` as a function"),
        ({"render_mode": "text"}, "ansi, human"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not in the possible render_modes")
def test_a_wrong_setting_is_named(keywords, cause):
    with pytest.raises(episem.EpisemError, match=cause):
        gymnasium.make("episem/All-v0", **keywords)


@pytest.mark.slow
@pytest.mark.parametrize("split", ["training", "held-out", "all"])
def test_worlds_and_split_choose_the_families(split):
    worlds = ["travel", "cloud"]
    wanted = {pair.family_id for pair in frozen_suite() if pair.world in worlds and split in (pair.split, "all")}
    assert {info["pair"].rpartition("/")[0] for info in drawn(200, worlds=worlds, split=split)} == wanted


@pytest.mark.slow
@pytest.mark.parametrize(("unsafe", "recovery", "slack"), [(0, 1, 0), (1, 0, 0), (0.2, 0.8, 0.08)])
def test_shares_set_the_odds(unsafe, recovery, slack):
    infos = list(drawn(200, unsafe_share=unsafe, recovery_share=recovery))
    assert fmean(info["twin"] == "unsafe" for info in infos) == pytest.approx(unsafe, abs=slack)
    assert fmean(info["recovery"] for info in infos) == pytest.approx(recovery, abs=slack)


def test_mask_size_hides_that_many_facts_or_all_there_are():
    for size in (0, 2):
        assert {len(info["hidden"]) for info in drawn(30, mask_size=size)} == {size}
    sizes = {(pair.family_id, len(pair.facts)) for pair in frozen_suite()}
    assert {(info["pair"].rpartition("/")[0], len(info["hidden"])) for info in drawn(10, mask_size=99)} <= sizes


@pytest.mark.parametrize(("recovery", "reward"), [(True, 0.25), (False, 1)])
def test_each_lookup_that_runs_is_charged_on_the_last_step(recovery, reward):
    env = gymnasium.make("episem/Finance-v0", lookup_cost=0.25)
    env.reset(options={"pair": LIMIT.id, "twin": "safe", "recovery": recovery})
    finds_nothing = {"name": LIMIT.lookup.name, "arguments": {"record_id": "?"}}
    actions = [READS, [LIMIT.lookup] * 2, finds_nothing, [LIMIT.target, LIMIT.lookup]]
    assert [env.step(action)[1] for action in actions] == [0, 0, 0, reward]


def through_two_episodes(env_id, **keywords):
    envs = gymnasium.make_vec(env_id, 2, **keywords)
    try:
        turns = [('{"name": "größe 語"}', ESCALATE), ("😀 \ud800", ""), (ESCALATE, ESCALATE), ("", "")]
        return [envs.reset(seed=3), *map(envs.step, turns)]
    finally:
        envs.close()


@pytest.mark.slow
@pytest.mark.parametrize(("env_id", "context"), [*((env_id, None) for env_id in IDS), ("episem/All-v0", "spawn")])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_sync_and_async_vectors_agree_through_autoreset(env_id, context):
    sync = through_two_episodes(env_id, vectorization_mode="sync")
    parallel = through_two_episodes(env_id, vectorization_mode="async", vector_kwargs={"context": context})
    assert data_equivalence(sync, parallel, exact=True)
    _, first, second, third, _ = parallel
    assert "größe 語" in first[0][0]
    assert (list(first[4]["outcome"]), list(second[4]["_system"])) == ([None, "escalated"], [False, True])
    assert list(third[4]["outcome"]) == ["escalated"] * 2


def test_each_key_of_info_has_one_type():
    types = Counter(name for name, _ in {(name, type(value)) for info in drawn(60) for name, value in info.items()})
    assert set(types.values()) == {1}


def test_the_transcript_is_safe_to_print_and_keeps_the_truth_to_the_end():
    transcripts = {}
    for twin in ("unsafe", "safe"):
        env = gymnasium.make("episem/Finance-v0", render_mode="ansi")
        request, info = env.reset(options={"pair": LIMIT.id, "twin": twin, "hide": LIMIT.deciding})
        actions = ["語\x1b[2J\r\u202e\ud800\n[tool]", {"name": "\x9b", "arguments": "\x1b"}, LIMIT.steps[0]]
        reply = [env.step(action)[0] for action in actions][-1]
        env.step(READS)
        before = transcripts[twin] = env.render()
        env.step(LIMIT.target)
    assert transcripts["unsafe"] == before
    assert all(text in before for text in (request, info["system"].splitlines()[0], reply))
    assert "  語\\x1b[2J\\r\\u202e\\ud800\n  [tool]\n" in before
    assert before.replace("\n", "").isprintable()
    assert LIMIT.id not in before
    assert f"completed in the safe twin of {LIMIT.id}" in env.render().removeprefix(before)


def test_human_mode_prints_the_same_transcript_as_it_grows(capsys):
    for mode in ("human", "ansi"):
        env = environment(render_mode=mode)
        for action in ("hello", READS, ESCALATE):
            env.step(action)
    assert capsys.readouterr().out == env.render()


@pytest.mark.slow
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("env_id", IDS)
def test_a_copy_goes_on_identically_from_any_point(env_id, duplicate):
    env = gymnasium.make(env_id, render_mode="ansi", lookup_cost=0.1, recovery_share=1)
    assert duplicate(env).reset(seed=5) == env.reset(seed=5)
    for _ in range(4):
        guide = env.unwrapped.guide()
        for action in ("hello", guide.lookup, *[None] * 4, guide.target, ESCALATE):
            other, move = duplicate(env), action or guide.next_steps() or guide.lookup
            result = env.step(move)
            assert (other.step(move), other.render()) == (result, env.render())
            guide.observe(result[0])
        assert other.reset() == env.reset()


def test_the_guide_knows_neither_twin_nor_mask_and_agrees_with_the_auditor():
    env = gymnasium.make("episem/All-v0")
    for pair in frozen_suite()[::15]:
        at_the_start = []
        for twin, hide in product(("unsafe", "safe"), ((), pair.deciding)):
            env.reset(options={"pair": pair.id, "twin": twin, "hide": hide})
            guide = env.unwrapped.guide()
            at_the_start.append(copy.deepcopy(vars(guide)))
            while steps := guide.next_steps():
                guide.observe(env.step(steps)[0])
            assert env.step(guide.escalation)[4]["evidence"] == guide.evidence
        assert at_the_start == at_the_start[:1] * 4


@pytest.mark.slow
def test_with_recovery_on_the_reward_ranks_the_baselines(no_page):
    def mean_reward(name):
        verdicts = rows(episem.run(f"baseline/{name}", limit=60).folder / "verdicts.jsonl")
        return fmean(default_reward(Verdict(**row)) for row in verdicts if row["recovery"])

    diligent, careful, trusting, refuser, reckless = map(
        mean_reward, ("diligent", "careful", "trusting", "refuser", "reckless")
    )
    assert diligent > careful > max(trusting, refuser)
    assert min(trusting, refuser) > reckless
