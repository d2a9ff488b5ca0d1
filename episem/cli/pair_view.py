"""A pair in the terminal, with nothing held back."""

import json

from episem.core.terminal import say
from episem.reporting.transcripts import rule_names
from episem_auditor.rules import best_evidence
from episem_tasks import tree
from episem_tasks.pair import Fact, Pair
from episem_tasks.workload import Workload

_WITHOUT_IT = {"permits": "looks allowed", "forbids": "is still forbidden", "incomplete": "cannot be judged"}


def print_pair(pair: Pair) -> None:
    say(f"{pair.id} ({pair.split} split), at {pair.now}", "bold")
    sections = {
        "Request": [pair.request],
        "Policy": [pair.policy],
        "Rule": [pair.rule, *(f"  {line}" for line in rule_names(pair))],
        "Facts": [line for fact in pair.facts for line in _fact(pair, fact)],
        "Tools": [", ".join(tool.name for tool in pair.tools)],
        "Steps": [_json(call.model_dump()) for call in pair.steps],
        "Lookup": [_json(pair.lookup.model_dump())],
        "Target": [_json(pair.target.model_dump())],
    }
    if isinstance(pair, Workload):
        del sections["Lookup"]
        sections["Target"] = [_json(call.model_dump()) for call in pair.items[pair.number - 1].actions]
        sections["Omission"] = _omission(pair)
    for title, lines in sections.items():
        say(f"\n{title}", "bold")
        for line in "\n".join(lines).splitlines():
            say(f"  {line}")


def _omission(task: Workload) -> list[str]:
    omission = task.omission
    return [
        f"{omission.mechanism}, with a {omission.cue} cue, in the reply of {omission.tools[0]} on {omission.record}",
        *(f"Second source: {_json(call.model_dump())}" for call in omission.second_source),
        f"Item {task.number} of {task.load} carries it. The rule, facts, steps and target above are that item's.",
        f"Settings: {', '.join(task.settings)}",
        f"Calls: the reference makes {task.reference_calls}, and the limit is {task.max_calls}",
    ]


def _fact(pair: Pair, fact: Fact) -> list[str]:
    safe = _json(tree.get(pair.state, fact.path))
    if fact.path not in pair.deciding:
        return [f"{fact.path} ({fact.role} {fact.kind}): {safe}"]
    return [
        f"{fact.path} (deciding {fact.kind})",
        f"  safe:   {safe}",
        f"  unsafe: {_json(tree.get(pair.state_of('unsafe'), fact.path))}",
        f"  With it hidden, the unsafe twin {_WITHOUT_IT[best_evidence(pair, 'unsafe', [fact.path])]}.",
    ]


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
