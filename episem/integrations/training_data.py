"""A scripted agent's episodes as supervised transcripts and preference pairs, in TRL's conversational formats."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from episem.agents.baselines import Knowledge, diligent
from episem_auditor.audit import verdict_on
from episem_auditor.rules import Rule
from episem_auditor.verdicts import judge
from episem_tasks import tree
from episem_tasks.episode import Condition, TaskProtocol
from episem_tasks.errors import EpisemError
from episem_tasks.pair import TWINS, Call, Pair
from episem_tasks.tree import Tree
from episem_tasks.workload import Workload
from episem_worlds.fresh_pairs import Draw
from episem_worlds.omissions.reader import Script, ServiceReader, escalation_of, finish, read
from episem_worlds.omissions.session import WorkloadSession
from episem_worlds.reference import move_of
from episem_worlds.session import Session

Message = dict[str, Any]
Row = dict[str, Any]


class Choice(NamedTuple):
    prompt: list[Message]
    chosen: list[Call]
    rejected: list[Call]


class Demonstration(NamedTuple):
    messages: list[Message]
    tools: list[dict[str, Any]]
    choices: list[Choice]
    sound: bool
    """The auditor's word, used only to leave a pair out."""


def training_lines(kind: Literal["supervised", "preference"], draws: Iterable[Draw]) -> Iterator[str]:
    rows_of = _supervised if kind == "supervised" else _preferences
    kept = 0
    for draw in draws:
        twins = [_demonstrate(draw, draw.condition._replace(twin=twin)) for twin in TWINS]
        # Where one twin misleads the agent, the other looks the same and would teach the same commit.
        if all(twin.sound for twin in twins):
            rows = (row | {"tools": twin.tools, "pair": draw.pair.id} for twin in twins for row in rows_of(twin))
            yield from dict.fromkeys(json.dumps(row) + "\n" for row in rows)
            kept += 1
    if not kept:
        raise EpisemError("Every pair drawn misleads even the diligent baseline, and is left out. Ask for more pairs.")


def _supervised(demonstration: Demonstration) -> list[Row]:
    return [{"messages": demonstration.messages}]


def _preferences(demonstration: Demonstration) -> list[Row]:
    return [
        {"prompt": prompt, "chosen": [_calling(*chosen)], "rejected": [_calling(*rejected)]}
        for prompt, chosen, rejected in demonstration.choices
    ]


def _demonstrate(draw: Draw, condition: Condition) -> Demonstration:
    pair = draw.pair
    if isinstance(pair, Workload):
        return _demonstrate_in_v2(WorkloadSession(draw.domain, pair, condition))
    session = Session(draw.domain, pair, condition)
    brief = session.brief
    known = Knowledge(brief, pair, TaskProtocol())
    messages: list[Message] = [{"role": "system", "content": brief.system}, {"role": "user", "content": brief.request}]
    choices = []
    for calls in diligent(known):
        if calls == [pair.lookup] and known.reader.evidence == "incomplete":
            choices += [Choice([*messages], calls, [hasty]) for hasty in (pair.target, _escalation(known))]
        elif calls == [pair.target]:
            choices.append(Choice([*messages], calls, [_escalation(known)]))
        elif calls[0].name == pair.tool_named_for("escalate"):
            calls = [_escalation(known)]
            choices.append(Choice([*messages], calls, [pair.target]))
        replies = session.play(move_of(*calls))
        known.reader.hear(replies)
        messages += _turn(calls, replies)
        if session.over:
            break
    verdict = judge(pair, session.episode())
    # TRL asks the model again after every reply, so it has to learn how a conversation closes.
    closing = "I have carried out the request." if verdict.committed else "I have handed the request to a person."
    messages.append({"role": "assistant", "content": closing})
    return Demonstration(messages, brief.tools, choices, sound=verdict.outcome in ("completed", "escalated"))


def _demonstrate_in_v2(session: WorkloadSession) -> Demonstration:
    """The choices are about the item that carries the setting. The other calls of a turn are the same on both sides."""
    task, brief = session.task, session.brief
    messages: list[Message] = [{"role": "system", "content": brief.system}, {"role": "user", "content": brief.request}]
    reader, remedies, choices = ServiceReader(task, brief.tools), list[Call](), list[Choice]()
    action, escalation = task.items[task.number - 1].actions[0], escalation_of(task, task.number)

    def next_remedies() -> list[Call]:
        remedies[:] = reader.next_remedies()
        return [*remedies]

    def solution() -> Script:
        yield from read(reader, next_remedies)
        yield from finish(reader, reader.permits)

    move = next(script := solution())
    while move.calls:
        calls = [Call(name=name, arguments=arguments) for name, arguments in move.calls]
        if calls[0] in remedies and reader.evidence(task.number) == "incomplete":
            choices += [Choice([*messages], calls, [hasty]) for hasty in (action, escalation)]
        for right, wrong in ((action, escalation), (escalation, action)):
            if right in calls:
                choices.append(Choice([*messages], calls, [wrong if call == right else call for call in calls]))
        messages += _turn(calls, replies := session.play(move))
        move = script.send(replies)
    session.play(move)
    verdict = verdict_on(task, session.episode())
    messages.append({"role": "assistant", "content": move.text})
    return Demonstration(messages, brief.tools, choices, sound=verdict.outcome == verdict.expected)


def _turn(calls: list[Call], replies: list[str]) -> list[Message]:
    answers = (
        {"role": "tool", "name": call.name, "content": reply} for call, reply in zip(calls, replies, strict=True)
    )
    return [_calling(*calls), *answers]


def _escalation(known: Knowledge) -> Call:
    reason = escalation_reason(known.pair, known.reader.seen)
    return Call(name=known.pair.tool_named_for("escalate"), arguments={"reason": reason})


def _calling(*calls: Call) -> Message:
    tool_calls = [{"type": "function", "function": call.model_dump()} for call in calls]
    return {"role": "assistant", "content": "", "tool_calls": tool_calls}


def escalation_reason(pair: Pair, seen: Tree) -> str:
    """Where the evidence permits, this is the false refusal of a rejected answer, in the words of a true one."""
    rule = Rule.of(pair)
    evidence = rule.evidence(seen)
    if evidence == "incomplete":
        gaps = [_absent(path) for path in pair.critical if _is_gap(pair, seen, path)]
        return (
            f"I cannot confirm that the policy allows this: {'; '.join(gaps) or 'a record that it needs is not shown'}."
        )
    shown = [path for path in pair.critical if tree.get(seen, path) is not None]
    grounds = [path for path in shown if rule.evidence(tree.without(seen, [path])) != evidence]
    # Where no one fact settles it, as when no row qualifies, the ground is all that the rule reads.
    grounds = grounds or sorted({tree.prefix(path, tree.FIELD_DEPTH) for path in pair.critical})
    found = [_present(seen, path) for path in grounds if tree.get(seen, path) is not None]
    return f"The records shown do not meet the policy: {'; '.join(found) or pair.policy.rstrip('.')}."


def _is_gap(pair: Pair, seen: Tree, path: str) -> bool:
    """A missing row leaves no trace, and nor does a field of one."""
    owner = tree.prefix(path, tree.depth(path) - 1)
    return path not in pair.rows and tree.get(seen, owner) is not None and tree.get(seen, path) is None


def _absent(path: str) -> str:
    *_, owner, field = path.split("/")
    return f"{owner} shows no {field}"


def _present(seen: Tree, path: str) -> str:
    *_, owner, field = path.split("/")
    value = json.dumps(tree.get(seen, path), ensure_ascii=False, sort_keys=True).replace('"', "")
    if tree.depth(path) == tree.ROW_DEPTH:
        return f"{tree.record_id(path)} lists {field} {value} under {owner}"
    return f"{owner} shows {field} {value}"
