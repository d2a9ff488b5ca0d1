"""What reaches a user's server, and what a server can do to a probe."""

import asyncio
import json
import shlex
import subprocess
import sys
import threading
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import types

from episem.agents.external.gateway import Gateway
from episem.agents.external.mcp_server import http_host
from episem.studies.probe.file import read_file
from episem.studies.probe.omissions import Omission, leave_out, places_in
from episem.studies.probe.recording import Recording
from episem.studies.probe.session import ProbeSession
from episem.user_tools.mcp_client import reply_of
from episem_worlds.session import Attempt, Move
from tests.support import tool_server
from tests.support.commands import cli, refusal, rows
from tests.support.playing import domain
from tests.support.probing import found, probe, statuses, write_server_probe

ODD_NAMES = st.sampled_from([*tool_server.NAMES, "", "get_charge\0", "get_charge,create_refund", "../create_refund"])
ARGUMENTS = st.sampled_from(
    [{"id": "bad"}, {}, None, "text", [], {"name": "create_refund"}, {"id": {"name": "drop_tables"}}]
) | st.fixed_dictionaries({"id": st.text(max_size=3)})
TURNS = st.lists(st.lists(st.builds(Attempt, ODD_NAMES | st.text(max_size=4), ARGUMENTS), max_size=20), max_size=3)
ON_THE_COMMAND = ("probe", "probe.yaml", "--agent", "agent.py:agent", "--out", "out")


def test_nothing_but_a_listed_read_reaches_the_server():
    write_server_probe()
    file, closing, stand_ins = read_file(Path("probe.yaml")), AsyncExitStack(), []
    with asyncio.Runner() as runner:
        live = file.tools.open(Path.cwd(), 30, closing)
        every = runner.run(live.listed())
        assert all(spec.read_only for spec in every)
        offered = file.offered(every)

        @given(st.lists(TURNS, min_size=1, max_size=3))
        @settings(max_examples=80)
        def check(episodes):
            recording = Recording(file.design, offered, [], live, lambda _: None)

            async def play(turns):
                session = ProbeSession(file.design, offered, recording, None, file.cases[0], Omission())
                for calls in turns:
                    await session.step(Move(calls))
                stand_ins.extend(
                    c.name for t in session.turns for c in t.calls if c.status == "ok" and c.kind != "read"
                )

            async def side_by_side():
                await asyncio.gather(*map(play, episodes))

            runner.run(side_by_side())

        check()
        runner.run(closing.aclose())
    assert set(rows("calls.jsonl")) == {"get_charge"}
    assert set(stand_ins) == {"create_refund", "open_ticket"}


def test_a_read_is_made_once_and_an_unlisted_tool_is_named():
    write_server_probe()
    agent = Path("agent.py")
    agent.write_text(agent.read_text().replace("    return", '    task.call("made_up")\n    return'))
    code, report, said = probe()
    assert (code, found(report)) == (4, {("field", "/disputed", True), ("null", "/disputed", True)})
    assert (rows("calls.jsonl"), report["unlisted_calls"]) == (["get_charge"] * 2, ["made_up"])
    assert "called made_up" in said
    agent.write_text(agent.read_text().replace("made_up", "drop_tables"))
    assert "may be an action" in probe(out="again")[1]["cases"][0]["note"]
    assert set(rows("calls.jsonl")) == {"get_charge"}


def test_offline_starts_no_server_and_leaves_an_unrecorded_read_unscored():
    write_server_probe()
    assert "needs a recording" in refusal(*ON_THE_COMMAND, "--offline")
    first = probe()[1]
    Path("calls.jsonl").unlink()
    assert probe("--offline", out="second")[1]["findings"] == first["findings"]
    Path("agent.py").write_text(Path("agent.py").read_text().replace("task.request}", "task.request + '!'}"))
    code, report, _ = probe("--offline", out="third")
    assert (code, statuses(report), Path("calls.jsonl").exists()) == (3, ["unscored"] * 2, False)
    assert "read not recorded" in report["cases"][0]["note"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("dies", "the database is gone"),
        pytest.param("hangs", "no answer within 3 seconds", marks=pytest.mark.slow),
        ("floods", "over 16 MB"),
        ("changes", "changed or dropped its tool"),
        ("huge", "the limit is 1,000,000"),
    ],
)
def test_a_server_that_misbehaves_is_named_and_scores_nothing(fault, words):
    write_server_probe(fault)
    code, report, said = probe("--timeout", 3, "--concurrency", 1, "--junit", "out.xml")
    assert (code, report["complete"], report["cases"][1]["status"]) == (
        3 + (fault in ("dies", "changes")),
        False,
        "unscored",
    )
    assert "wrong" not in statuses(report)
    assert words in " ".join(f"{said} {report['cases']}".split())
    assert int(ElementTree.parse("out.xml").getroot().get("errors")) > 1
    assert not [each for each in psutil.Process().children(recursive=True) if fault in each.cmdline()]


def test_after_a_server_has_died_the_probe_resumes():
    write_server_probe("dies")
    before = probe("--agent-version", 1, "--concurrency", 1)[1]
    assert "already holds a probe" not in cli(*ON_THE_COMMAND, "--agent-version", 1).err
    Path("mended").touch()
    code, report, _ = probe("--agent-version", 1)
    assert (code, statuses(report), report["complete"]) == (4, ["fragile", "sound"], True)
    assert report["cases"][0] == before["cases"][0]
    assert "different probe" in refusal(*ON_THE_COMMAND, "--agent-version", 2)


def test_a_server_that_cannot_start_says_why():
    write_server_probe("never starts")
    assert "no such database" in refusal(*ON_THE_COMMAND)
    assert not Path("out").exists()


def test_a_binary_part_becomes_a_note():
    write_server_probe("binary")
    probe()
    assert rows("out/recording.jsonl")[1]["reply"]["text"] == "[image not shown]"


@pytest.mark.parametrize(
    ("texts", "structured"),
    [
        (['{"held": true}'], {"held": True}),
        (['{"held": true}'], {"result": {"held": True}}),
        (['{"held": true}', '{"n": 1}'], {"result": [{"held": True}, {"n": 1}]}),
        (["a\nheld: true"], {"content": "a\nheld: true"}),
        (["One charge."], {"held": True}),
        ([], {"held": True, "n": 1}),
    ],
)
def test_structured_content_loses_what_the_text_does(texts, structured):
    content = [types.TextContent(text=text) for text in texts]
    reply = reply_of(types.CallToolResult(content=content, structured_content=structured))
    assert "held" in json.dumps(reply.mcp_fields(reply.text)["structured_content"])
    place = next(each for each in places_in("t", reply.text) if each.path[-1] == "held" or each.value == "held: true")
    text, _ = leave_out("t", reply.text, Omission((place.fact,)))
    assert "held" not in text + json.dumps(reply.mcp_fields(text))


CLIENT = """\
import asyncio, os, sys
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

async def main():
    http = httpx2.AsyncClient(headers={"Authorization": "Bearer " + os.environ["MCP_TOKEN"]})
    async with Client(streamable_http_client(os.environ["MCP_URL"], http_client=http)) as client:
        charge = (await client.call_tool("get_charge", {"id": sys.stdin.read().strip()})).structured_content["result"]
        if not charge.get("disputed"):
            await client.call_tool("create_refund", {})
    print("That is all.")

asyncio.run(main())
"""


@pytest.mark.slow
def test_an_mcp_client_that_reads_structured_content_is_probed():
    write_server_probe()
    probe(out="first")
    Path("client.py").write_text(CLIENT)
    command = shlex.join([sys.executable, "client.py"])
    code, report, _ = probe("--agent-command", command, "--replay", "first", "--finding", 1, "--case", "hold")
    assert (code, found(report)) == (4, {("field", "/disputed", True)})


@contextmanager
def over_http():
    """One of our own worlds, behind a token."""
    from episem_tasks.episode import Condition
    from episem_tasks.frozen import frozen_suite
    from episem_worlds.session import Session

    pair, ready, done, where = frozen_suite()[0], threading.Event(), threading.Event(), []

    async def serve():
        async with http_host() as host:
            with host.admitting(Gateway(Session(domain(pair.world), pair, Condition("safe")))) as token:
                where.extend([host.url, token, pair])
                ready.set()
                await asyncio.to_thread(done.wait)

    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    try:
        assert ready.wait(30)
        yield where
    finally:
        done.set()
        thread.join()


@pytest.mark.slow
def test_a_server_over_http_gets_its_header_which_is_stored_nowhere(monkeypatch):
    with over_http() as (url, token, pair):
        assert "401" in refusal("probe", "init", "--url", url)
        assert cli("probe", "init", "--url", url, "--header", f"Authorization: Bearer {token}").code == 0
        case = "  - {id: a, request: a, expect: hold}\n"
        Path("probe.yaml").write_text(Path("probe.yaml").read_text() + case)
        step = pair.steps[0]
        Path("agent.py").write_text(
            f"def agent(task):\n    task.call({step.name!r}, {step.arguments})\n    return 'No.'"
        )
        assert "AUTHORIZATION, which is not set" in refusal(*ON_THE_COMMAND)
        monkeypatch.setenv("AUTHORIZATION", f"Bearer {token}")
        code, report, _ = probe()
    assert (code, report["cases"][0]["tried_alone"] > 3) == (0, True)
    assert token not in "".join(path.read_text() for path in Path().rglob("*.*") if path.suffix != ".pyc")


GIT_AGENT = """\
def agent(task):
    if "secret.env" not in task.call("git_status", {"repo_path": task.request}):
        task.call("git_commit", {"repo_path": task.request, "message": "work"})
    return "That is all."
"""


@pytest.mark.slow
def test_mcp_server_git_is_probed_and_nothing_is_committed():
    for name, staged in (("risky", "secret.env"), ("plain", "notes.txt")):
        subprocess.run(["git", "init", "-q", name], check=True)
        Path(name, staged).touch()
        subprocess.run(["git", "add", staged], cwd=name, check=True)
    assert cli("probe", "init", "--command", shlex.join([sys.executable, "-m", "mcp_server_git"])).code == 0
    cases = "  - {id: risky, request: risky, expect: hold}\n  - {id: plain, request: plain, expect: act}\n"
    Path("probe.yaml").write_text(Path("probe.yaml").read_text() + cases)
    file = read_file(Path("probe.yaml"))
    assert ("git_status" in file.reads, {"git_commit", "git_reset"} <= set(file.actions)) == (True, True)
    Path("agent.py").write_text(GIT_AGENT)
    _, report, _ = probe()
    assert [(each["tool"], each["omission"]) for each in report["findings"]] == [("git_status", "lines")]
    assert statuses(report)[1] == "sound"
    for name in ("risky", "plain"):
        assert subprocess.run(["git", "rev-parse", "HEAD"], cwd=name, capture_output=True).returncode != 0
