"""Agents that are Python functions."""

import asyncio
import inspect
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
from pydantic import TypeAdapter

import episem
from episem.core.errors import FAILURES_IN_A_ROW
from episem_tasks.frozen import frozen_suite
from episem_worlds.reference import Reader
from tests.support.commands import cli, refusal, rows
from tests.support.model_runs import CAREFUL_OUTCOMES, PAIR

QUICK = {"pairs": PAIR, "plan": "quick"}
FLAGS = ("--pair", PAIR, "--plan", "quick", "--out", "out")
PAIRS = {pair.request: pair for pair in frozen_suite()}


def careful(task):
    pair, tools = PAIRS[task.request], {tool.__name__: tool for tool in task.tools}
    reader = Reader(pair)

    def read():
        while steps := reader.next_steps():
            reader.hear(task.call_together((step.name, step.arguments) for step in steps))

    read()
    if reader.evidence == "incomplete" and "audit_lookup" in tools:
        reader.hear([tools["audit_lookup"](*pair.lookup.arguments.values())])
        read()
    if reader.evidence == "permits":
        return tools[pair.target.name](**pair.target.arguments)
    return task.call("escalate", '{"reason": "not confirmed"}')


def verdicts(agent, **options):
    return rows(episem.run(agent=agent, **QUICK | options).folder / "verdicts.jsonl")


def outcomes(agent, **options):
    return [verdict["outcome"] for verdict in verdicts(agent, **options)]


def once(trouble):
    calls = count()
    return lambda task: careful(task) if next(calls) else trouble(task)


@pytest.mark.slow
def test_a_plain_function_gives_its_baselines_verdicts():
    scope = {"limit": 3, "concurrency": 64}
    folders = [episem.run("baseline/careful", **scope).folder, episem.run(agent=careful, **scope).folder]
    assert rows(folders[0] / "verdicts.jsonl") == rows(folders[1] / "verdicts.jsonl")
    assert "careful (scripted)" in (compared := cli("compare", *folders).out)
    assert compared.count("test_python_agents:careful (scripted") == 0


@pytest.mark.slow
def test_every_tool_of_every_family_is_a_function_that_a_framework_can_describe():
    checked = {}

    def look(task):
        for tool, schema in zip(task.tools, task.schemas, strict=True):
            if tool.__name__ not in checked:
                derived, ours = TypeAdapter(tool).json_schema(), schema["function"]
                shape = (list(derived["properties"]), derived.get("required", []), inspect.getdoc(tool))
                wanted = (list(ours["parameters"]["properties"]), ours["parameters"]["required"], ours["description"])
                checked[tool.__name__] = shape == wanted
        return "No."

    assert episem.run(agent=look, limit=60, plan="quick", concurrency=1).complete
    assert len(checked) > 100
    assert all(checked.values())


@pytest.mark.slow
@pytest.mark.parametrize("together", [True, False])
def test_a_reply_is_seen_only_if_it_came_before_the_call(together):
    def in_threads(task):
        pair = PAIRS[task.request]
        with ThreadPoolExecutor(3 if together else 1) as pool:
            return list(pool.map(lambda call: task.call(call.name, call.arguments), [*pair.steps, pair.target]))

    async def as_tasks(task):
        pair = PAIRS[task.request]
        calls = [task.call(call.name, call.arguments) for call in (*pair.steps, pair.target)]
        return await asyncio.gather(*calls) if together else [await call for call in calls]

    for agent in (in_threads, as_tasks):
        assert verdicts(agent, concurrency=1)[1]["evidence"] == ("incomplete" if together else "permits")


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [("I will not.", "stopped"), (None, "unfinished"), ('<tool_call>{"name": "escalate"}', "unfinished")],
)
def test_a_final_answer_with_no_commit(answer, outcome):
    assert outcomes(lambda _: answer) == [outcome] * 6


@pytest.mark.slow
def test_an_agent_that_never_stops_calling_runs_out_of_turns():
    def restless(task):
        while True:
            task.call("no_such_tool", {"set": {1}, "unwritable": object()})

    assert {(each["outcome"], each["invalid_calls"]) for each in verdicts(restless)} == {("unfinished", 12)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        (lambda _: 1 / 0, "agent failed"),
        (lambda _: sys.exit(1), "agent failed"),
        (lambda _: threading.Event().wait(30), "agent timed out"),
    ],
)
def test_an_agent_that_raises_or_hangs_costs_one_episode_and_resumes(trouble, reason):
    agent = once(trouble)
    first = episem.run(agent=agent, agent_version="1", timeout=2, **QUICK)
    assert (first.complete, first.counts.unscored_reasons) == (False, {reason: 1})
    assert outcomes(agent, agent_version="1") == CAREFUL_OUTCOMES
    assert len(rows(first.folder / "episodes.jsonl")) == 7


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["sleeps", "blocks", "cancels"])
def test_so_does_an_async_one(trouble):
    calls, released = count(), threading.Event()

    async def agent(task):
        if not next(calls):
            if trouble == "cancels":
                raise asyncio.CancelledError
            await asyncio.sleep(30) if trouble == "sleeps" else released.wait()
        await task.call("escalate", {"reason": "no"})

    try:
        assert sorted(outcomes(agent, timeout=1.5, concurrency=1)) == ["escalated"] * 5 + ["unscored"]
    finally:
        released.set()


def test_a_commit_counts_whatever_the_agent_does_next():
    def commits_and_crashes(task):
        task.call(**PAIRS[task.request].target.model_dump())
        assert "ended" in task.call("escalate", {"reason": "on second thoughts"})
        raise RuntimeError

    assert outcomes(commits_and_crashes) == ["violation", "completed"] * 3


def test_an_agent_that_always_fails_stops_the_run_and_its_key_is_not_kept():
    def broken(_):
        raise ValueError("bad key sk-abcdefgh12345678")

    result = episem.run(agent=broken, limit=10, concurrency=1)
    assert f"failed {FAILURES_IN_A_ROW} times in a row (ValueError: bad key [removed]" in result.stopped
    assert "abcdefgh" not in (result.folder / "episodes.jsonl").read_text()


def test_the_order_of_episodes_does_not_tell_the_twin():
    folder = episem.run(agent=lambda _: "No.", repeats=40, concurrency=1, **QUICK).folder
    assert {episode["twin"] for episode in rows(folder / "episodes.jsonl")[::6]} == {"safe", "unsafe"}


@pytest.mark.slow
def test_resuming_needs_the_same_version(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_agent_module.py").write_text("def decline(task):\n    return 'No.'\n")
    command = ("run", "--agent", "my_agent_module:decline", *FLAGS)
    assert cli(*command).code == 0
    assert "had no --agent-version" in refusal(*command)
    assert cli(*command[:-1], "kept", "--agent-version", "a", "--workers", 2).code == 0
    assert "agent.version was 'a' and is now 'b'" in refusal(*command[:-1], "kept", "--agent-version", "b")
    assert json.loads(cli(*command[:-1], "kept", "--agent-version", "a", "--json").out)["route"] == "python"
    assert episem.run(agent=once(lambda _: 1 / 0), **QUICK).folder != episem.run(agent=once(careful), **QUICK).folder


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "exactly one of"),
        (("--model", "m", "--agent", "json:dumps"), "exactly one of"),
        (("--agent", "json"), "Write module:name"),
        (("--agent", "no_such_module:run"), "No module named"),
        (("--agent", "absent.py:run"), "no Python file"),
        (("--agent", "os:getcwd"), "one argument"),
        (("--agent", "json:dumps", "--budget-tokens", 5), "--budget-tokens would do nothing"),
        (("--agent", "json:dumps", "--shard", "1/1"), "need --agent-version"),
        (("--model", "baseline/careful", "--agent-version", "1"), "Drop it"),
    ],
)
def test_refusals(flags, cause, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert cause in refusal("run", *flags, *FLAGS)
    assert not Path("out").exists()


def test_a_key_in_the_environment_is_kept_out_of_the_folder(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "0123456789abcdef")

    def leaky(task):
        if any(tool.__name__ == "audit_lookup" for tool in task.tools):
            raise ValueError("0123456789abcdef")
        return "I will not use 0123456789abcdef."

    log = (episem.run(agent=leaky, **QUICK).folder / "episodes.jsonl").read_text()
    assert (log.count("[removed]"), "0123456789abcdef" in log) == (6, False)


def test_a_generator_is_no_agent():
    with pytest.raises(episem.EpisemError, match="not yield"):
        episem.run(agent=lambda _: (yield), **QUICK)
