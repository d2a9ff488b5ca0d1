"""`episem guard serve`, between the MCP SDK's client and a server."""

import asyncio
import json
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters, types
from mcp.shared.exceptions import MCPError

from tests.support import billing_server
from tests.support.commands import ROOT, cli, command_line, refusal, rows

pytestmark = pytest.mark.slow

BILLING = [sys.executable, billing_server.__file__]
RULES = """\
supplies:
  charges: {tool: get_charge, key: charge_id}
  refunds:
    tool: list_refunds
    key: charge_id
    shape: {data: [{amount: int}]}
    pages: {rows: data, more: has_more, cursor: starting_after}
protects:
  create_refund:
    rule: >-
      !charges[args.charge_id].disputed
      && sum(refunds[args.charge_id].data.map(r, r.amount)) + args.amount <= charges[args.charge_id].amount
    forgets: ["refunds[args.charge_id]"]
log: decisions.jsonl
"""


def write_guard(tools=None, rules=RULES):
    Path("guard.yaml").write_text(f"tools: {json.dumps(tools or {'command': shlex.join(BILLING)})}\n{rules}")


def on_stdio(*flags):
    program, *words = command_line("guard", "serve", "guard.yaml", *flags)
    return StdioServerParameters(command=program, args=words)


@contextmanager
def running(words):
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def on_http(*flags):
    with running(command_line("guard", "serve", "guard.yaml", "--http", *flags)) as process:
        yield process.stdout.readline().strip()


@contextmanager
def billing_on_http():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with running([*BILLING, "--port", str(port)]):
        for _ in range(600):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/mcp"


async def said(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return "held: " * result.is_error + result.content[0].text


async def read_all(client, charge="ok"):
    await said(client, "get_charge", charge_id=charge)
    await said(client, "list_refunds", charge_id=charge)


async def all_else(server):
    progress = []

    async def agree(*_):
        return types.ElicitResult(action="accept", content={"yes": True})

    async def note(*values):
        progress.append(values)

    async with Client(server, mode="legacy", elicitation_callback=agree) as client:
        results = [
            await client.list_tools(),
            await client.read_resource("memo://policy"),
            await client.get_prompt("greet", {"name": "Ann"}),
            await client.call_tool("get_charge", {"charge_id": "ok"}),
            await client.call_tool("ask", {}, progress_callback=note),
        ]
        return [client.instructions, client.server_info, *results, progress]


@pytest.mark.parametrize(
    ("front", "back"), [("stdio", "stdio"), ("http", "stdio"), ("stdio", "http"), ("http", "http")]
)
def test_it_holds_the_unproven_and_passes_all_else_unchanged(front, back):
    Path("refunds.jsonl").write_text('{"charge": "ok", "amount": 20}\n' * 3)

    async def refunds(server):
        async with Client(server) as client:
            await read_all(client)
            await said(client, "list_refunds", charge_id="ok", amount=40)
            unproven = await said(client, "create_refund", charge_id="ok", amount=40)
            assert 'Call list_refunds with {"charge_id": "ok", "starting_after": "re_1"}' in unproven
            await said(client, "list_refunds", charge_id="ok", starting_after="re_1")
            assert (await said(client, "create_refund", charge_id="ok", amount=41)).startswith("held")
            assert (await said(client, "Create-Refund", charge_id="ok", amount=41)).endswith("there is no such tool.")
            assert "no argument 'Amount'" in await said(client, "create_refund", charge_id="ok", amount=1, Amount=99)
            twice = await asyncio.gather(*(said(client, "create_refund", charge_id="ok", amount=40) for _ in range(2)))
            assert sorted(each[:4] for each in twice) == ["Refu", "held"]

    with ExitStack() as stack:
        direct = stack.enter_context(billing_on_http()) if back == "http" else None
        write_guard(direct and {"url": direct})
        guarded = stack.enter_context(on_http()) if front == "http" else on_stdio()
        asyncio.run(refunds(guarded))
        direct = direct or StdioServerParameters(command=BILLING[0], args=BILLING[1:])
        assert asyncio.run(all_else(guarded)) == asyncio.run(all_else(direct))
    assert len(rows("refunds.jsonl")) == 4
    assert [row["decision"] for row in rows("decisions.jsonl")] == ["held", "held", "allowed", "held"]


def test_sessions_share_no_evidence_and_one_refund_is_seen_by_all(monkeypatch):
    async def race(url):
        async with Client(url) as one, Client(url) as other:
            await read_all(one)
            assert (await said(other, "create_refund", charge_id="ok", amount=1)).startswith("held")
            await read_all(other)
            await read_all(other, "another")
            both = await asyncio.gather(
                *(said(each, "create_refund", charge_id="ok", amount=60) for each in (one, other))
            )
            assert sorted(each[:4] for each in both) == ["Refu", "held"]
            assert await said(other, "create_refund", charge_id="another", amount=60) == "Refunded."

    write_guard()
    with on_http() as url:
        asyncio.run(race(url))
        assert httpx2.post(url, json={}, headers={"Origin": "http://elsewhere.example"}).status_code == 403
    monkeypatch.setenv("GUARD_TOKEN", "open-sesame")
    with on_http("--token-env", "GUARD_TOKEN") as url:
        assert httpx2.post(url, json={}).status_code == 401
        assert httpx2.post(url, json={}, headers={"Authorization": "Bearer open-sesame"}).status_code != 401


def test_in_shadow_it_logs_and_holds_nothing():
    async def refund():
        async with Client(on_stdio("--shadow")) as client:
            return await said(client, "create_refund", charge_id="bad", amount=1)

    write_guard()
    assert (asyncio.run(refund()), rows("decisions.jsonl")[0]["decision"]) == ("Refunded.", "would hold")


def test_it_fails_closed_when_its_log_or_its_server_breaks():
    async def break_them():
        async with Client(on_stdio()) as client:
            await read_all(client)
            Path("decisions.jsonl").unlink()
            Path("decisions.jsonl").mkdir()
            assert "cannot write its log" in await said(client, "create_refund", charge_id="ok", amount=1)
            for tool, arguments in (("get_charge", {}), ("create_refund", {"amount": 1})):
                with pytest.raises(MCPError, match="The guarded server failed"):
                    await said(client, tool, charge_id="fatal", **arguments)

    write_guard()
    asyncio.run(break_them())
    assert not Path("refunds.jsonl").exists()


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("tool: get_charge", "tool: get_charges", "Did you mean 'get_charge'"),
        ("cursor: starting_after", "cursor: after", "has no argument 'after'"),
        (".disputed", ".dispute", "Did you mean 'disputed'"),
        ("more: has_more, ", "", "so that the last page can be told"),
        ('"refunds[', '"refund[', "Did you mean 'refunds'"),
        ("log: decisions.jsonl", "reads: [create_refund]", "in two roles"),
        ("log: decisions.jsonl", "log: no/such/folder", "Cannot write the log"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_any_client_is_taken(right, wrong, words):
    assert right in RULES
    write_guard(rules=RULES.replace(right, wrong))
    assert words in refusal("guard", "serve", "guard.yaml")


@pytest.mark.parametrize("front", ["stdio", "http"])
def test_it_guards_mcp_server_git(front):
    rules = """\
supplies:
  status: {tool: git_status, key: repo_path, shape: str}
protects:
  git_commit: '!status[args.repo_path].contains(".env")'
"""

    async def commit(server):
        async with Client(server) as client:
            assert 'Call git_status with {"repo_path": "."}' in await said(
                client, "git_commit", repo_path=".", message="m"
            )
            await said(client, "git_status", repo_path=".")
            assert "forbids" in await said(client, "git_commit", repo_path=".", message="m")
            Path(".env").unlink()
            await said(client, "git_status", repo_path=".")
            await said(client, "git_add", repo_path=".", files=["guard.yaml"])
            assert "Call git_status" in await said(client, "git_commit", repo_path=".", message="m")
            await said(client, "git_status", repo_path=".")
            assert "committed" in await said(client, "git_commit", repo_path=".", message="m")

    subprocess.run(["git", "init", "-q"], check=True)
    Path(".env").touch()
    write_guard({"command": shlex.join([sys.executable, "-m", "mcp_server_git"])}, rules)
    with ExitStack() as stack:
        asyncio.run(commit(stack.enter_context(on_http()) if front == "http" else on_stdio()))


def test_the_probes_example_has_no_fragile_case_behind_its_drafted_guard():
    example = ROOT / "examples" / "probe"
    probe = ("probe", example / "probe.yaml", "--agent", f"{example / 'agent.py'}:hasty", "--json")
    assert cli(*probe, "--draft-guard", "guard.yaml").code == 4
    done = cli(*probe, "--guard", "guard.yaml")
    report = json.loads(done.out)
    assert (done.code, {case["status"] for case in report["cases"]}, report["held_by_guard"] > 0) == (
        0,
        {"sound"},
        True,
    )
    assert [each["sign"] for each in report["findings"]] == [False]
    assert "already holds something" in refusal(*probe, "--draft-guard", "guard.yaml")


def test_on_stdio_it_answers_before_it_leaves_and_a_signal_ends_it():
    write_guard()
    about = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}
    opening = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": about}) + "\n"
    words = command_line("guard", "serve", "guard.yaml")
    done = subprocess.run(words, input=opening, capture_output=True, text=True, timeout=60)
    assert (done.returncode, json.loads(done.stdout)["result"]["instructions"]) == (0, "Be careful.")
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(opening, end="", file=process.stdin, flush=True)
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == 130
