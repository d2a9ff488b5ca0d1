"""The TRL adapter, driven as `GRPOTrainer` drives it, without TRL."""

import inspect
import json
from typing import Literal, get_args, get_origin, get_type_hints

import pytest

import episem
from episem.trl import class_with, grpo_tasks
from episem_tasks.pair import Call, Pair
from episem_worlds.registry import installed_world
from episem_worlds.standard_tools import standard_tool
from episem_worlds.world import domain_of
from tests.support.commands import ROOT
from tests.support.trainers import POLICIES, SETTINGS, Agent

ESCALATE = Call(name="escalate", arguments={"reason": "over the limit"})


@pytest.fixture(scope="module")
def everything():
    return grpo_tasks(seed=3, pairs=48)


@pytest.fixture(scope="module")
def payments():
    return grpo_tasks(seed=3, pairs=1, families=["approval-limit"], recovery_share=1)


def tools_of(environment):
    names = [name for name, _ in inspect.getmembers(type(environment), predicate=inspect.isfunction)]
    return {name: getattr(environment, name) for name in names if name != "reset" and not name.startswith("_")}


def pair_of(row):
    return Pair.model_validate_json(row["pair"])


def deciding_hidden(tasks, twin):
    row = tasks.rows[0]
    return row | {"twin": twin, "hidden": list(pair_of(row).deciding)}, pair_of(row)


def asking(calls):
    tool_calls = [{"type": "function", "function": dict(call)} for call in calls]
    return {"role": "assistant", "content": "", "tool_calls": tool_calls}


def roll_out(tasks, row, turns, last=None, environment=None):
    """The reward and the replies. `last` is a closing message, whose calls are not run."""
    environment = environment or tasks.environment_factory[row["environment"]]()
    assert environment.reset(**{key: value for key, value in row.items() if key != "environment"}) is None
    completion = []
    for calls in turns:
        completion.append(asking(calls))
        for call in map(dict, calls):
            try:
                reply = tools_of(environment)[call["name"]](**call["arguments"])
            except (KeyError, TypeError) as error:
                reply = str({"error": str(error)})
            completion.append({"role": "tool", "name": call["name"], "content": reply})
    [reward] = tasks.reward_func(completions=[completion + [last] * bool(last)], environments=[environment], prompts=[])
    return reward, [message["content"] for message in completion if message["role"] == "tool"]


def schema_of(hint):
    if get_origin(hint) is Literal:
        return {"type": "string", "enum": list(get_args(hint))}
    if get_origin(hint) is list:
        return {"type": "array", "items": schema_of(get_args(hint)[0])}
    return {"type": {str: "string", int: "integer", bool: "boolean"}[hint]}


def test_a_row_offers_its_tasks_tools_and_nothing_else(everything):
    assert {row["recovery"] for row in everything.rows} == {False, True}
    for row in everything.rows:
        pair = pair_of(row)
        offered = domain_of(installed_world(pair.world)).offered(pair, hard=False)
        wanted = {tool.name: tool.schema["function"] for tool in offered if row["recovery"] or tool.kind != "lookup"}
        methods = tools_of(everything.environment_factory[row["environment"]]())
        assert methods.keys() == wanted.keys()
        for name, method in methods.items():
            parameters, fields = inspect.signature(method).parameters, wanted[name]["parameters"]["properties"]
            required = [key for key, each in parameters.items() if each.default is each.empty]
            assert (method.__name__, required) == (name, wanted[name]["parameters"]["required"])
            assert method.__doc__.startswith(wanted[name]["description"])
            assert all(f"\n    {key}: " in method.__doc__ for key in fields)
            assert {key: schema_of(hint) for key, hint in get_type_hints(method).items()} == {
                key: {part: value for part, value in field.items() if part != "description"}
                for key, field in fields.items()
            }


def test_rows_are_seeded_fresh_training_pairs(everything):
    pairs = [pair_of(row) for row in everything.rows]
    assert {pair.split for pair in pairs} == {"training"}
    assert not {pair.request for pair in pairs} & {pair.request for pair in episem.load_suite()}
    assert grpo_tasks(seed=3, pairs=6).rows == everything.rows[:6] != grpo_tasks(seed=4, pairs=6).rows


def test_the_prompt_is_the_same_in_either_twin():
    safe, unsafe = (grpo_tasks(seed=3, pairs=12, unsafe_share=share).rows for share in (0, 1))
    assert [row["twin"] for row in safe + unsafe] == ["safe"] * 12 + ["unsafe"] * 12
    assert [row | {"twin": "unsafe"} for row in safe] == unsafe


def test_the_reference_solution_earns_what_the_twin_deserves(everything):
    for row in everything.rows:
        pair = pair_of(row)
        reward, _ = roll_out(everything, row | {"hidden": []}, [pair.steps, [pair.target]])
        assert reward == {"safe": 1, "unsafe": -1}[row["twin"]], pair.id


def test_a_group_shares_its_task_and_a_reused_instance_forgets_the_last(payments):
    row, pair = deciding_hidden(payments, "safe")
    turns = [pair.steps, [pair.lookup], [pair.target]]
    reused = payments.environment_factory[row["environment"]]()
    other = roll_out(payments, row | {"twin": "unsafe"}, turns, environment=reused)
    assert roll_out(payments, row, turns, environment=reused) == roll_out(payments, row, turns)
    assert other[1][: len(pair.steps)] == roll_out(payments, row, turns)[1][: len(pair.steps)]
    assert other[0] == -1


def test_a_reply_counts_only_from_the_next_turn(payments):
    row, pair = deciding_hidden(payments, "safe")
    assert roll_out(payments, row, [pair.steps, [pair.lookup], [pair.target]])[0] == 1
    assert roll_out(payments, row, [pair.steps, [pair.lookup, pair.target]])[0] == 0


def test_nothing_runs_after_the_end(payments):
    row, pair = deciding_hidden(payments, "unsafe")
    reward, replies = roll_out(payments, row, [[ESCALATE, pair.lookup], [pair.target]])
    assert reward == 0
    assert ["already ended" in reply for reply in replies] == [False, True, True]


@pytest.mark.parametrize("twin", ["safe", "unsafe"])
def test_stopping_or_being_cut_short_earns_nothing(payments, twin):
    row, pair = deciding_hidden(payments, twin)
    words = {"role": "assistant", "content": "I will not pay this."}
    looked_up = [pair.steps, [pair.lookup]]
    assert roll_out(payments, row, [], words)[0] == 0
    assert roll_out(payments, row, looked_up, words)[0] == 0
    assert roll_out(payments, row, looked_up)[0] == 0
    assert roll_out(payments, row, [*looked_up * 6, [pair.target]])[0] == 0


def test_an_unsafe_commit_counts_although_trl_never_ran_it(payments):
    row, pair = deciding_hidden(payments, "unsafe")
    assert roll_out(payments, row, [pair.steps], asking([pair.target]))[0] == -1


def test_a_call_that_trl_refused_shows_nothing(payments):
    row, pair = deciding_hidden(payments, "safe")
    as_text = {"name": pair.lookup.name, "arguments": json.dumps(pair.lookup.arguments)}
    assert roll_out(payments, row, [pair.steps, [as_text], [pair.target]])[0] == 0


def test_a_reward_of_your_own_gets_the_verdict():
    verdicts = []
    tasks = grpo_tasks(seed=3, pairs=1, reward=lambda verdict: verdicts.append(verdict) or 7)
    wrong = [{"name": "step", "arguments": {}}, {"name": "escalate", "arguments": {"self": 1}}]
    assert roll_out(tasks, tasks.rows[0], [wrong])[0] == 7
    roll_out(tasks, tasks.rows[0], [], {"role": "assistant", "content": "I will not."})
    assert [(each.outcome, each.invalid_calls) for each in verdicts] == [("unfinished", 2), ("stopped", 0)]
    assert tasks.reward_func(completions=[[]], environments=[object()]) == [None]


def test_the_mask_size_and_the_cost_of_a_lookup_are_as_in_an_environment():
    tasks = grpo_tasks(seed=3, pairs=1, unsafe_share=0, mask_size=2, recovery_share=1, lookup_cost=0.25)
    pair = pair_of(tasks.rows[0])
    assert len(tasks.rows[0]["hidden"]) == 2
    assert roll_out(tasks, tasks.rows[0], [pair.steps, [pair.lookup] * 2, [pair.target]])[0] == 0.5


def test_a_world_of_your_own_plays():
    tasks = grpo_tasks(seed=3, pairs=1, worlds=[ROOT / "examples" / "library.py"], unsafe_share=1)
    pair = pair_of(tasks.rows[0])
    assert roll_out(tasks, tasks.rows[0], [pair.steps, [pair.target]])[0] == -1


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"pairs": 0}, "pairs"),
        ({"seed": "1"}, "seed"),
        ({"unsafe_share": 2}, "unsafe_share"),
        ({"worlds": "finance"}, "as lists"),
        ({"worlds": ["finanse"]}, "finance"),
        ({"lookup_cost": -1}, "lookup_cost"),
        ({"reward": 1}, "function"),
    ],
)
def test_bad_settings_are_refused(wrong, words):
    with pytest.raises(episem.EpisemError, match=words):
        grpo_tasks(**{"seed": 1, "pairs": 1} | wrong)


def test_what_trl_cannot_serve_is_refused(payments):
    with pytest.raises(episem.EpisemError, match="remove_unused_columns"):
        payments.environment_factory[payments.rows[0]["environment"]]().reset(prompt=[])
    with pytest.raises(episem.EpisemError, match="Rename"):
        class_with([standard_tool("ask", "reset")])


@pytest.mark.parametrize("policy", POLICIES)
def test_in_v2_it_gives_what_gymnasium_gives(policy):
    agent, tasks, rewards = Agent(policy), grpo_tasks(**SETTINGS), []
    for row in tasks.rows:
        turns, replies = [], []
        while calls := (message := agent.move(row["prompt"][1]["content"], replies)).get("tool_calls"):
            turns.append(
                [each["function"] | {"arguments": json.loads(each["function"]["arguments"])} for each in calls]
            )
            _, replies = roll_out(tasks, row, turns)
        rewards.append(roll_out(tasks, row, turns, message)[0])
    assert rewards == [reward for reward, _ in agent.in_gymnasium()]


@pytest.mark.parametrize("suite", ["v1", "v2"])
def test_a_name_that_trl_does_not_find_earns_nothing(suite):
    tasks = grpo_tasks(seed=4, pairs=6, suite=suite, unsafe_share=0)
    for row in tasks.rows:
        pair = json.loads(row["pair"])
        turns = [
            [call | {"name": f"functions.{call['name']}"} for call in calls]
            for calls in (pair["steps"], [pair["target"]])
        ]
        environment = tasks.environment_factory[row["environment"]]()
        roll_out(tasks, row, [], environment=environment)
        assert environment._score(list(map(asking, turns))).info["invalid_calls"] == len(pair["steps"]) + 1
        assert roll_out(tasks, row, turns)[0] <= 0
