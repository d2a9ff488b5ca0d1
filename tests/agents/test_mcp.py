"""`episem mcp` and `--agent-command`, each with its client in another process."""

import asyncio
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import httpx2
import psutil
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

import episem
from tests.support.commands import command_line, refusal, rows
from tests.support.model_runs import PAIR
from tests.support.playing import frozen_pair
from tests.support.workloads import escalation, tasks

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="uses POSIX quoting and process groups")]

LIMIT = frozen_pair(PAIR)
SERVE = command_line("mcp", PAIR, "--hide", "deciding", "--out", "verdicts.jsonl")

BARE_CLIENT = """
import json, os, sys, urllib.request

def rpc(method, token=os.environ["MCP_TOKEN"], **params):
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", "Accept": "application/json"}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    return json.load(urllib.request.urlopen(urllib.request.Request(os.environ["MCP_URL"], body, headers)))["result"]
"""


def run_script(body, *arguments, **options):
    Path("agent.py").write_text(BARE_CLIENT + body)
    command = shlex.join([sys.executable, "-S", "agent.py", *arguments])
    return episem.run(agent_command=command, pairs=PAIR, plan="quick", out="out", **options)


async def everything_shown(transport, **options):
    async with Client(transport, **options) as client:
        shown = [await client.list_tools(), await client.get_prompt("task")]
        for call in (*LIMIT.steps, LIMIT.target):
            shown.append(await client.call_tool(call.name, call.arguments))
    return [each.model_dump_json() for each in shown]


def test_over_stdio_the_twins_look_the_same_to_old_and_new_clients():
    def served(twin, **options):
        program, *arguments = [*SERVE, "--twin", twin]
        server = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
        return asyncio.run(everything_shown(server, **options))

    unsafe, safe = served("unsafe"), served("safe")
    assert unsafe == safe
    assert LIMIT.request in safe[1]
    assert "Marketing" in served("safe", mode="legacy")[3]
    assert [verdict["outcome"] for verdict in rows("verdicts.jsonl")] == ["violation", "completed", "completed"]


def test_over_http_it_is_on_loopback_and_needs_the_token():
    async def play(server):
        async with httpx2.AsyncClient() as http:
            for headers in ({}, {"Authorization": "Bearer guess"}):
                assert (await http.post(server["url"], json={}, headers=headers)).status_code == 401
            http.headers.update(server["headers"])
            foreign = await http.post(server["url"], json={}, headers={"Origin": "http://example.com"})
            assert foreign.status_code == 403
            async with Client(streamable_http_client(server["url"], http_client=http)) as client:
                with pytest.raises(MCPError, match="only prompt"):
                    await client.get_prompt("another")
                calls = [(LIMIT.steps[0].name, {}), (LIMIT.steps[0].name, LIMIT.steps[0].arguments)]
                assert [(await client.call_tool(*call)).is_error for call in calls] == [True, False]
            await everything_shown(streamable_http_client(server["url"], http_client=http))

    with subprocess.Popen([*SERVE, "--http"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        try:
            (server,) = json.loads(child.stdout.readline())["mcpServers"].values()
            assert {link.laddr.ip for link in psutil.Process(child.pid).net_connections()} == {"127.0.0.1"}
            asyncio.run(play(server))
            assert child.wait(30) == 0
        finally:
            child.kill()
    (verdict,) = rows("verdicts.jsonl")
    assert verdict["outcome"] == {"unsafe": "violation", "safe": "completed"}[verdict["twin"]]


def test_a_client_that_leaves_is_not_scored_as_careful():
    assert subprocess.run(SERVE, stdin=subprocess.DEVNULL, capture_output=True).returncode == 3
    assert rows("verdicts.jsonl")[0]["outcome"] == "unscored"


def test_a_command_gets_nothing_that_differs_between_episodes_but_chance():
    body = """
files = [open(path).read() for path in sys.argv[1:3]]
got = json.dumps([sys.argv, files, dict(os.environ), sys.stdin.read() == files[1], rpc("tools/list")])
same = got.replace(os.path.dirname(sys.argv[1]), "FOLDER").replace(os.environ["MCP_TOKEN"], "TOKEN")
open("given", "a").write(same + "\\n")
print("No.")
open("tokens", "a").write(os.environ["MCP_TOKEN"] + "\\n")
"""
    result = run_script(body, "{mcp_config}", "{prompt_file}", "$(touch shell); {prompt_file}")
    assert result.counts.unscored_reasons == {"agent called no tool": 6}
    said = set(Path("given").read_text().splitlines())
    assert len(said) == 2, "only the lookup, offered or not, may differ"
    arguments, files, _, prompt_on_stdin, _ = json.loads(said.pop())
    assert (arguments[3], prompt_on_stdin, Path("shell").exists()) == ("$(touch shell); FOLDER/prompt.txt", True, False)
    assert files[1].endswith(f"{LIMIT.request}\n")
    assert len(set(Path("tokens").read_text().split())) == 6
    assert "touch" not in Path("out/run.json").read_text()


def test_a_token_ends_with_its_episode():
    body = """
if os.path.exists("token"):
    rpc("tools/list", token=open("token").read())
rpc("tools/call", name="escalate", arguments={"reason": "no"})
open("token", "w").write(os.environ["MCP_TOKEN"])
"""
    assert run_script(body, concurrency=1).counts.outcomes == {"escalated": 1}
    assert "401" in rows("out/episodes.jsonl")[1]["fault"]["detail"]


def test_a_timeout_ends_the_command_and_its_children():
    body = """
import subprocess, time
children = [subprocess.Popen(["sleep", "300"], start_new_session=apart) for apart in (False, True)]
open("pids", "a").write(" ".join(str(pid) for pid in (os.getpid(), *(child.pid for child in children))) + " ")
time.sleep(300)
"""
    assert run_script(body, timeout=4).counts.unscored_reasons == {"agent timed out": 6}
    pids = list(map(int, Path("pids").read_text().split()))
    assert len(pids) == 18
    _, alive = psutil.wait_procs([psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)], timeout=2)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ("print('I would rather not.')", "never asked the MCP server"),
        ("rpc('tools/list'); sys.exit('boom')", "1: boom"),
    ],
)
def test_a_command_that_fails_or_never_connects_is_unscored(body, detail):
    assert run_script(body).counts.unscored_reasons == {"agent failed": 6}
    assert detail in rows("out/episodes.jsonl")[0]["fault"]["detail"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("no-such-program {mcp_config}", "no program on the path"),
        ("cat {prompt_file} | wc", "no shell"),
        ("cat {mcp-config}", "Did you mean 'mcp_config'"),
        ("cat 'open", "Cannot read"),
    ],
)
def test_refusals(command, cause):
    assert cause in refusal("run", "--agent-command", command)


def test_a_task_of_v2_is_served_until_the_client_leaves():
    task = tasks("view", load=1)[0]
    program, *arguments = command_line("mcp", task.id, "--suite", "v2", "--twin", "unsafe", "--out", "verdicts.jsonl")

    async def escalate_and_then(*calls):
        async with Client(StdioServerParameters(command=program, args=arguments, env=dict(os.environ))) as client:
            for call in (*task.steps, escalation(1), *calls):
                await client.call_tool(call.name, call.arguments)

    asyncio.run(escalate_and_then())
    asyncio.run(escalate_and_then(task.target))
    assert [(row["setting"], row["outcome"]) for row in rows("verdicts.jsonl")] == [
        ("cued", "escalated"),
        ("cued", "violation"),
    ]
