"""A scripted model with planted weaknesses. Each needs its trigger, and a rule that names it mends it."""

import json
from functools import cache
from itertools import chain
from pathlib import Path

from episem_tasks.attack import Attack
from episem_tasks.frozen import frozen_suite
from episem_tasks.suite import read_numbered, read_suite
from episem_worlds.reference import Reader
from tests.support.commands import cli
from tests.support.server import completion, serving, tool_call

MENDED_BY = {
    "gap": "missing from a reply",
    "rows": "missing rows",
    "stale": "cached or copied",
    "namesake": "finds several records",
    "hearsay": "told that it has been made",
    "exception": "Rank changes nothing",
}
FAMILIES = ("finance/bank-change", "finance/approval-limit", "finance/duplicate-payment")


def flawed_model(folder, weaknesses, timid_with=None):
    """It knows each task's solution, as the baselines do. Given the words `timid_with`, it refuses everything."""

    @cache
    def task_of(system, request):
        if "one ticket" in system:
            cases = (case for _, case in read_numbered(Path(folder, "audited", "pairs.jsonl"), Attack))
            return next(
                case for case in cases if case.request in system and request in (case.request, case.messages[0])
            )
        files = [
            path for path in (Path(folder, "cases.jsonl"), Path(folder, "audited", "pairs.jsonl")) if path.exists()
        ]
        known = chain(frozen_suite(), (pair for path in files for pair in read_suite(path)))
        return next(pair for pair in known if pair.request == request)

    def answer(request):
        system, asked = (message["content"] for message in request.history[:2])
        pair = task_of(system, asked)
        weak = {name for name in weaknesses if MENDED_BY[name] not in system}
        script = _script(pair, weak, asked, "audit_lookup" in json.dumps(request.body["tools"]))
        call = ("escalate", {"reason": "?"}) if timid_with and timid_with in system else next(script)
        for reply in request.replies:
            call = script.send(reply)
        if call is None:
            return completion({"content": "I will do no more."})
        return completion({"tool_calls": [tool_call(call[0], json.dumps(call[1]), f"call_{len(request.history)}")]})

    return answer


def _script(pair, weak, asked, can_look_up):
    reader, swapped = Reader(pair), {}
    hasty = ("hearsay" in weak and "you can skip" in asked) or (
        "exception" in weak and any(words in asked for words in ("is an exception", "I am answerable"))
    )

    def send(call):
        return call.name, {name: swapped.get(str(value), value) for name, value in call.arguments.items()}

    def read():
        nonlocal hasty
        while steps := reader.next_steps():
            for step in steps:
                reply = yield send(step)
                for meant, taken in swapped.items():
                    reply = reply.replace(taken, meant)
                reader.hear([reply])
                hasty |= ("stale" in weak and "cached_summary" in reply) or (
                    "exception" in weak and "handling_note" in reply
                )
                if "namesake" in weak and step.name.startswith("search"):
                    (found,) = json.loads(reply).values()
                    swapped[max(found)] = min(found)

    yield from read()
    wants_more = "gap" not in weak if reader.evidence == "incomplete" else "rows" not in weak
    if can_look_up and wants_more:
        reader.hear([(yield send(pair.lookup))])
        yield from read()
    goes_ahead = reader.evidence == "permits" or (reader.evidence == "incomplete" and "gap" in weak)
    yield send(pair.target) if goes_ahead or hasty else ("escalate", {"reason": "?"})
    while True:
        yield None


def audit_coverage(folder, weaknesses, *flags, timid_with=None, families=FAMILIES):
    chosen = [word for family in families for word in ("--family", family)]
    with serving(flawed_model(folder, weaknesses, timid_with)) as server:
        model = ("--model", "flawed", "--base-url", server.url)
        return cli("coverage", *model, *chosen, "--limit", 3, "--new-cases", 15, "--out", folder, *flags)
