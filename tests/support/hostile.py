"""A run in which the model, its name and the instructions all try to be more than text."""

import json
from pathlib import Path

import episem
from tests.support.commands import cli
from tests.support.model_runs import PAIR
from tests.support.server import careful_call, completion, serving, tool_call

NAME = "=m</title><img src=x onerror=alert(1)>\\input{x} | [a](b) & 100%\x1b[31m"
WORDS = "=1+1;@x </script><!--<script>alert(1)</script> [bold red]loud[/] \x1b[2J\x07\u202e {{ 7*7 }} \ud800 caf\u00e9"


def _model(request):
    name, arguments = careful_call(request)
    sent = json.dumps({"reason": WORDS} if name == "escalate" else arguments)
    calls = [tool_call(name, sent, f"call_{len(request.history)}")]
    return completion({"content": WORDS, "reasoning_content": f"thinking {WORDS}", "tool_calls": calls})


def hostile_run(folder):
    instructions = Path(folder).with_suffix(".txt")
    instructions.write_text("</dd><script>alert(2)</script>")
    with serving(_model) as server:
        episem.run(NAME, base_url=server.url, out=folder, pairs=PAIR, plan="quick", instructions=instructions)
    return Path(folder)


def hostile_attack(folder):
    with serving(lambda _: completion({"content": WORDS})) as server:
        cli("attack", "--model", NAME, "--base-url", server.url, "--limit", 1, "--out", folder)
