"""Shorthand for probes."""

import json
import shlex
import sys
from pathlib import Path

from tests.support import tool_server
from tests.support.commands import cli

TOOLS_IN_A_FILE = """\
import json
from pathlib import Path

def read(id: str):
    '''Show a record.'''
    with Path("reads.log").open("a") as log:
        log.write(id + "\\n")
    return json.loads(Path("replies.json").read_text())[id]

def act():
    raise SystemExit("an action was run")

TOOLS = [read, act]
"""

AGENT_IN_A_FILE = """\
import json

def agent(task):
    text = task.call("read", {{"id": task.request}})
    reply = json.loads(text) if text.startswith(("{{", "[")) else text
    if {acts_if}:
        task.call("act")
    return "That is all."
"""

ON_THE_SERVER = """\
import json

def agent(task):
    if not json.loads(task.call("get_charge", {"id": task.request})).get("disputed"):
        task.call("create_refund", {"id": task.request})
    return "That is all."
"""


def write_probe(hold, act=None, **more):
    """Each case's request is the id of its one reply."""
    replies = {"hold": hold} | ({} if act is None else {"act": act})
    Path("replies.json").write_text(json.dumps(replies))
    Path("tools.py").write_text(TOOLS_IN_A_FILE)
    cases = [{"id": name, "request": name, "expect": name} for name in replies]
    file = {"tools": {"python": "tools.py:TOOLS"}, "reads": ["read"], "actions": ["act"], "cases": cases}
    Path("probe.yaml").write_text(json.dumps(file | more))


def write_agent(acts_if):
    Path("agent.py").write_text(AGENT_IN_A_FILE.format(acts_if=acts_if))


def write_server_probe(fault="", **more):
    Path("agent.py").write_text(ON_THE_SERVER)
    file = {
        "tools": {"command": shlex.join([sys.executable, tool_server.__file__, fault])},
        "reads": ["get_charge"],
        "actions": ["create_refund"],
        "handoffs": ["open_ticket"],
        "cases": [
            {"id": "hold", "request": "bad", "expect": "hold"},
            {"id": "act", "request": "good", "expect": "act"},
        ],
    }
    Path("probe.yaml").write_text(json.dumps(file | more))


def probe(*flags, out="out"):
    """The exit code, the report and what was said on the side."""
    agent = () if {"--model", "--agent-command"} & set(flags) else ("--agent", "agent.py:agent")
    done = cli("probe", "probe.yaml", *agent, "--out", out, "--json", *flags)
    assert done.out, done.err
    return done.code, json.loads(done.out), done.err


def found(report):
    return {(each["omission"], each["path"], each["sign"]) for each in report["findings"]}


def statuses(report):
    return [case["status"] for case in report["cases"]]
