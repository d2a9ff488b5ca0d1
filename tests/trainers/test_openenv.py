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
