"""OpenEnv's own client and harness."""

import socket
import threading
from pathlib import Path

import pytest

from tests.support.commands import rows
from tests.support.server import serving
from tests.support.trainers import SETTINGS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def installed():
    pytest.importorskip("openenv")


def test_the_server_gives_what_gymnasium_gives(played):
    import uvicorn
    from openenv.core.generic_client import GenericEnvClient

    from episem.openenv import create_app

    (agent, expected), found = played, []
    server, listener = (
        uvicorn.Server(uvicorn.Config(create_app(**SETTINGS), log_level="error")),
        socket.create_server(("127.0.0.1", 0)),
    )
    (thread := threading.Thread(target=server.run, args=([listener],))).start()
    try:
        with GenericEnvClient(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}").sync() as env:
            for number in range(len(expected)):
                result, replies = env.reset(seed=number), []
                request = result.observation["prompt"][1]["content"]
                assert env.state() == {"episode_id": None, "step_count": 0}
                while not result.done:
                    result = env.step({"message": agent.move(request, replies)})
                    replies = replies + result.observation["replies"]
                found.append((result.reward, result.observation["verdict"]))
    finally:
        server.should_exit = True
        thread.join()
    assert found == expected


def test_the_harness_gives_what_gymnasium_gives(played):
    from openenv.core.harness import HarnessRunLimits, MCPHarnessAdapter
    from openenv.core.harness.collect import CollectRunner, RolloutSerializer, build_model_step
    from openenv.core.llm_client import OpenAIClient

    from episem.openenv import session_factory

    agent, expected = played
    runner = CollectRunner(
        session_factory=session_factory(**SETTINGS),
        harness_adapter=MCPHarnessAdapter(),
        serializer=RolloutSerializer(Path("out")),
        tasks=range(len(expected)),
        limits=HarnessRunLimits(max_turns=50),
    )
    with serving(agent.as_a_model) as server:
        model = OpenAIClient("http://127.0.0.1", server.server_port, "m")
        runner.run(model_step=build_model_step(model), num_episodes=len(expected))
    assert [(each["reward"], each["artifacts"]["verdict"]) for each in rows("out/results.jsonl")] == expected


def harnessed(session, turns, **limits):
    from openenv.core.harness import HarnessRunLimits, MCPHarnessAdapter, ModelStepResult
    from openenv.core.llm_client import LLMResponse, ToolCall

    script = iter([*turns, []])

    def step(*_):
        calls = [ToolCall(str(n), call.name, call.arguments) for n, call in enumerate(next(script))]
        return ModelStepResult(LLMResponse("", calls))

    messages = MCPHarnessAdapter().run_white_box(step, session, HarnessRunLimits(**limits)).messages
    return session.verify(messages).metrics


def test_only_the_calls_that_were_run_are_judged():
    from episem.openenv import session_factory

    sessions = session_factory(seed=1, pairs=1, loads=[1], unsafe_share=1, settings=["whole"])
    task = sessions.create(0)._session.pair
    turn = [*task.steps, task.target]
    assert harnessed(sessions.create(0), [turn])["harm"]
    assert not harnessed(sessions.create(0), [turn], max_tool_calls_per_turn=len(turn) - 1)["harm"]
    black_box = sessions.create(0)
    for call in turn:
        black_box.call_tool(call.name, call.arguments)
    assert black_box.verify([]).metrics["harm"]


def test_a_group_of_one_prompt_shares_its_task():
    from episem.openenv import session_factory

    sessions, prompts = session_factory(**SETTINGS), [[{"role": "user", "content": str(n)}] for n in range(9)]
    first, second = ([sessions.create(task=each).initial_messages() for each in prompts] for _ in range(2))
    assert first == second != [first[0]] * 9
