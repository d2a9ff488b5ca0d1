"""Runs the command against a loopback server."""

import json
from dataclasses import dataclass
from pathlib import Path

from tests.support.commands import cli, report, rows
from tests.support.server import careful_model, serving

PAIR = "finance/approval-limit/0"
ONE_PAIR = ("--pair", PAIR, "--plan", "quick", "--concurrency", 1, "--no-share")
CAREFUL_OUTCOMES = ["escalated", "completed", "escalated", "escalated", "escalated", "completed"]
CAREFUL_REQUESTS = 20


@dataclass
class ModelRun:
    code: int
    out: str
    err: str
    requests: list
    folder: Path

    @property
    def verdicts(self):
        return rows(self.folder / "verdicts.jsonl")

    @property
    def outcomes(self):
        return [verdict["outcome"] for verdict in self.verdicts]

    @property
    def report(self):
        return report(self.folder)

    @property
    def manifest(self):
        return json.loads((self.folder / "run.json").read_text())

    @property
    def everything_written(self):
        return self.out + self.err + "".join(path.read_text() for path in self.folder.iterdir())


def run_on(server, *flags, out="out", scope=ONE_PAIR):
    already = len(server.requests)
    model = () if "--model" in flags else ("--model", "m")
    route = getattr(server, "flags", (*model, "--base-url", server.url))
    finished = cli("run", *route, "--out", out, *scope, *flags)
    return ModelRun(*finished, server.requests[already:], Path(out))


def run_against(answer, *flags, **keywords):
    with serving(answer) as server:
        return run_on(server, *flags, **keywords)


def at_first(answer, times=1):
    """Misbehaves on the first requests, and is a careful model after that."""

    def serve(request):
        if request.number >= times:
            return careful_model(request)
        return answer(request) if callable(answer) else answer

    return serve


def altered(change):
    """A careful model whose every reply is first changed in place by `change(reply, message, call)`."""

    def serve(request):
        reply = careful_model(request)
        message = reply["choices"][0]["message"]
        change(reply, message, message["tool_calls"][0])
        return reply

    return serve
