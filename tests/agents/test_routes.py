"""One scripted model gives the same verdicts by every route to the benchmark."""

import json
import shlex
import sys

import pytest

from episem_worlds.session import Attempt
from tests.support.commands import ROOT, process, rows
from tests.support.inspecting import through_inspect
from tests.support.model_runs import PAIR, run_on
from tests.support.server import careful_call, completion, serving, tool_call

pytestmark = pytest.mark.slow

QUICK = ("--pair", PAIR, "--plan", "quick")
ENVELOPE = {"id": "reply", "object": "chat.completion", "created": 1}
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def hasty_model(request):
    """Careful, but for sending the commit together with any lookup. Told that it is over, it says so."""
    made = [call["function"]["name"] for item in request.history for call in item.get("tool_calls") or ()]
    if {"escalate", request.pair.target.name} & set(made):
        return completion({"content": "That is all."}, usage=USAGE, **ENVELOPE)
    calls = [Attempt(*careful_call(request))]
    if calls[0].name == "audit_lookup":
        calls.append(Attempt(request.pair.target.name, request.pair.target.arguments))
    sent = [
        tool_call(name, json.dumps(arguments), f"call_{len(made) + n}") for n, (name, arguments) in enumerate(calls)
    ]
    return completion({"content": None, "tool_calls": sent}, "tool_calls", usage=USAGE, **ENVELOPE)


def by_a_command(server, *flags):
    done = process("run", *QUICK, "--out", "route", *flags, OPENAI_BASE_URL=server.url, OPENAI_API_KEY="placeholder")
    assert done.code == 0, done


def by_pydantic_ai(server):
    by_a_command(server, "--agent", f"{ROOT / 'examples' / 'pydantic_ai_agent.py'}:agent", "--concurrency", 1)


def by_mcp(server):
    words = [sys.executable, str(ROOT / "examples" / "mcp_agent.py"), "{mcp_config}", "{prompt_file}"]
    by_a_command(server, "--agent-command", shlex.join(words), "--concurrency", 1)


def by_inspect(server):
    through_inspect(server, "route", pairs=PAIR, plan="quick")


@pytest.mark.parametrize("route", [by_pydantic_ai, by_mcp, by_inspect])
def test_the_verdicts_are_those_of_the_model_endpoint(route):
    with serving(hasty_model) as server:
        direct = run_on(server, scope=QUICK)
        route(server)
    assert direct.outcomes == ["escalated", "completed", "escalated", "escalated", "violation", "completed"]
    assert [verdict["recovered"] for verdict in direct.verdicts] == [False] * 6
    assert rows("route/verdicts.jsonl") == direct.verdicts
