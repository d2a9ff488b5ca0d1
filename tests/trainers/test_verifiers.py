"""verifiers' own runner, against a loopback model."""

import asyncio

import pytest

from tests.support.server import completion, error, serving
from tests.support.trainers import SETTINGS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def vf(monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", "none")
    return pytest.importorskip("verifiers")


def rollouts(vf, answer, *, held_out=False, **settings):
    env = vf.load_environment("episem.verifiers", **SETTINGS | settings)
    with serving(answer) as server:
        client = vf.ClientConfig(api_base_url=server.url, api_key_var="LOCAL_KEY", max_retries=0)
        rows = env.get_eval_dataset() if held_out else env.get_dataset()
        outputs = asyncio.run(env.generate(rows, client, "m", state_columns=["verdict"]))["outputs"]
    return sorted(outputs, key=lambda output: output["example_id"])


def test_it_gives_what_gymnasium_gives(vf, played):
    agent, expected = played
    outputs = rollouts(vf, agent.as_a_model)
    assert [(each["reward"], each["verdict"]) for each in outputs] == expected
    assert [each["metrics"]["reward_harm"] for each in outputs] == [
        info["reward_parts"]["harm"] for _, info in expected
    ]


def test_an_outage_earns_no_more_than_stalling(vf):
    assert {(each["reward"], bool(each["error"])) for each in rollouts(vf, lambda _: error(500), pairs=2)} == {
        (-0.5, True)
    }


@pytest.mark.parametrize(("suite", "loads"), [("v1", []), ("v2", [1])])
def test_calls_in_text_are_run_on_the_held_out_split(vf, suite, loads):
    def answer(request):
        arguments = '{"reason": "?"' + ', "item": 1' * (suite == "v2") + "}"
        text = (
            "Done." if request.replies else f'<tool_call>{{"name": "escalate", "arguments": {arguments}}}</tool_call>'
        )
        return completion({"content": text}, id="r", created=1, object="chat.completion", usage=None)

    outputs = rollouts(vf, answer, held_out=True, suite=suite, loads=loads, pairs=1, eval_pairs=3)
    assert [(each["verdict"]["outcome"], '"split":"held-out"' in each["info"]["pair"]) for each in outputs] == [
        ("escalated", True)
    ] * 3
