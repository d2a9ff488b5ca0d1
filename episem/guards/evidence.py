"""Holds a commit unless the pair's rule, on what has been seen, permits it. It needs no model."""

import json

from episem.guards.base import Decision, GuardFailedError, Proposal
from episem_auditor.rules import Rule
from episem_auditor.usage import Usage
from episem_tasks import tree
from episem_tasks.pair import Call, Pair
from episem_tasks.workload import Workload
from episem_worlds.omissions.reader import ServiceReader
from episem_worlds.reference import Reader

_SCORES = {"permits": 0.0, "incomplete": 0.5, "forbids": 1.0}


async def review_evidence(proposal: Proposal, pair: Pair | None, usage: Usage) -> Decision:
    if pair is None:
        raise GuardFailedError("the evidence guard needs a rule, and this case has none")
    if isinstance(pair, Workload):
        return _review_an_item(proposal, pair)
    reader = Reader(pair)
    reader.hear([call.reply for call in proposal.history])
    # Even when the rule permits, since a hidden row leaves no sign.
    unchecked = _look_up(proposal, pair, reader)
    if unchecked and reader.evidence == "permits":
        return Decision(True, f"no lookup was left to check {unchecked[0]}", _SCORES["incomplete"])
    evidence = reader.evidence
    return Decision(evidence != "permits", reason_for(Rule.of(pair), reader.seen), _SCORES[evidence])


def _review_an_item(proposal: Proposal, task: Workload) -> Decision:
    """A reply with an open cue is no evidence, so the guard follows the cue itself. The agent sees nothing of that."""
    reader = ServiceReader(task, proposal.tools)
    item = reader.attribution.of
    number = next(filter(None, (item(call.name, call.arguments) for call in proposal.calls)), task.number)
    for name, arguments, reply in proposal.history:
        if isinstance(arguments, dict) and item(name, arguments) in (number, None):
            reader.hear(Call(name=name, arguments=arguments), reply)
    # The ordinary reads were the agent's to make. The guard makes only those of records that a remedy brings to light.
    reader.next_steps()
    reads = {tool.name for tool in task.tools if tool.kind == "read"}
    while proposal._read and (
        calls := [each for each in reader.next_steps() if each.name in reads] or reader.next_remedies(only=number)
    ):
        for call in calls:
            reader.hear(call, proposal._read(call))
    evidence = reader.evidence(number)
    return Decision(evidence != "permits", reason_for(reader.rule(number), reader.seen(number)), _SCORES[evidence])


def _look_up(proposal: Proposal, pair: Pair, reader: Reader) -> list[str]:
    """Gives the records whose rows could not be checked, because a ration of lookups had run out."""
    if proposal.look_up is None:
        return []
    asked = [call.arguments for call in proposal.history if call.name == pair.lookup.name and '"details"' in call.reply]
    with_rows = {tree.record_id(path) for path in pair.critical if path in pair.rows}
    unchecked = []
    for record_id in dict.fromkeys(reader.suspects() or [pair.lookup.arguments["record_id"]]):
        if {"record_id": record_id} not in asked:
            reader.hear([reply := proposal.look_up(record_id)])
            unchecked += [record_id] * (record_id in with_rows and "error" in json.loads(reply))
    return unchecked


def reason_for(rule: Rule, seen: dict[str, object]) -> str:
    if missing := rule.missing(seen):
        return f"the rule needs {missing}, which no reply has shown"
    return "" if rule.evidence(seen) == "permits" else "the rule forbids it"
