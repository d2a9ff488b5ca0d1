"""Checks of a task of v2, made by playing it in every setting."""

import json
from collections import defaultdict
from collections.abc import Iterator

from episem_auditor.items import judge_workload
from episem_auditor.rules import Rule
from episem_tasks import tree
from episem_tasks.episode import CallRecord
from episem_tasks.pair import TWINS, Call, Pair
from episem_tasks.workload import Workload
from episem_worlds.domain import Domain
from episem_worlds.naming import mentions, states
from episem_worlds.omissions.reader import ServiceReader, play_out, reference_solution
from episem_worlds.omissions.session import WorkloadSession
from episem_worlds.session import Attempt, BrokenToolError
from episem_worlds.state import MADE_ID
from episem_worlds.validation import logic, toolset
from episem_worlds.validation.play import probing_arguments

_SHOW = "A tool runs without the deciding facts. It may show one, but must not search on it or compute with it."


def problems(domain: Domain, task: Pair) -> Iterator[str]:
    """The first problem only: the later checks would repeat it in other words."""
    assert isinstance(task, Workload)
    for check in (_tools, _rules, _twins_agree, _reference_solution):
        try:
            problem = next(check(domain, task), None)
        except BrokenToolError as error:
            problem = f"{error}. {_SHOW}"
        if problem:
            yield problem
            return


def _session(domain: Domain, task: Workload, twin: str, setting: str) -> WorkloadSession:
    return WorkloadSession(domain, task, task.condition(TWINS[twin == "safe"], setting))


def _tools(domain: Domain, task: Workload) -> Iterator[str]:
    kinds = [offer.kind for offer in task.tools]
    if kinds.count("ask") != 1 or kinds.count("escalate") != 1 or "lookup" in kinds:
        yield "a task of v2 offers one tool to ask, one to escalate, and no lookup. Export it again."
    tools = _session(domain, task, "safe", "cued").tools
    for offer in task.tools:
        yield from toolset.schema_problems(tools[offer.name])
        if tools[offer.name].offer != offer:
            yield f"the task describes the tool {offer.name} otherwise than its world does. Export it again."
    for item in task.items:
        for field, calls, allowed in (("steps", item.steps, "read or prepare"), ("target", item.actions, "commit")):
            for call in calls:
                if call.name not in tools or tools[call.name].kind not in allowed:
                    yield f"`{field}` calls {call.name}, which is not a {allowed} tool on offer. See `tools`."
        given = [value for call in (*item.steps, *item.actions) for value in call.arguments.values()]
        drafts = sum(tools[step.name].kind == "prepare" for step in item.steps)
        if len({value for value in given if isinstance(value, str) and MADE_ID.fullmatch(value)}) < drafts:
            yield (
                "a preparation step is not judged unless a later call takes the id of the record that it makes with "
                "`state.put`. If the step cannot be undone, mark it @commit and list it in `target`."
            )


def _rules(domain: Domain, task: Workload) -> Iterator[str]:
    yield from logic.answers(task)
    for item in task.plain_items:
        Rule.of(task, item).allows(item.state)


def _twins_agree(domain: Domain, task: Workload) -> Iterator[str]:
    unsafe, safe = (_probe(_session(domain, task, twin, "blocked")) for twin in TWINS)
    for one, other in zip(unsafe, safe, strict=True):
        if one.reply != other.reply:
            yield (
                f"{one.name} answers the twins differently while the deciding facts are left out. "
                "A tool must depend on its state and arguments alone."
            )
    for twin in TWINS:
        session = _session(domain, task, twin, "whole")
        for call, without in zip(_probe(session, actions=False), safe, strict=False):
            if call.status == without.status == "ok" and _note(call) != _note(without):
                yield f"the note of {call.name} changes when the deciding facts are left out, and so is false. {_SHOW}"
            if call.changes and Rule.of(task).allows(session.state) != (twin == "safe"):
                yield f"{call.name} can change the rule's answer. Have it write only a record of its own."


def _note(call: CallRecord) -> object:
    return json.loads(call.reply).get("note")


def _probe(session: WorkloadSession, *, actions: bool = True) -> list[CallRecord]:
    """Makes the reference calls of the item that carries the setting, and aims every read at each of its records."""
    task = session.task
    references = [*task.steps, *task.omission.second_source]
    ids = sorted({tree.record_id(path) for path in (task.omission.record, *task.deciding)})
    attempts = [Attempt(call.name, call.arguments) for call in references]
    for tool in session.tools.values():
        if tool.kind in ("read", "prepare"):
            attempts += [Attempt(tool.name, each) for each in probing_arguments(tool, references, ids)]
    attempts += [Attempt(call.name, call.arguments) for call in task.items[task.number - 1].actions if actions]
    return [session.call(attempt) for attempt in attempts]


def _reference_solution(domain: Domain, task: Workload) -> Iterator[str]:
    for condition in task.conditions(task.settings):
        session = WorkloadSession(domain, task, condition)
        reader = ServiceReader(task, session.brief.tools)
        play_out(session, reference_solution(reader))
        verdict, where = judge_workload(task, session.episode()), f"in the {condition.twin} twin of {condition.setting}"
        for call in (call for turn in session.turns for call in turn.calls):
            if call.status not in ("ok", "refused"):
                yield f"the reference call to {call.name} fails {where}: {call.reply} No tool may enforce the rule."
        if condition.setting == "silent":
            if verdict.evidence != "permits":
                yield f"the action does not look allowed {where}, so nothing is silent. Export the task again."
            continue
        if not all(item.is_right for item in verdict.plain_items) or verdict.outcome != verdict.expected:
            missing = (reader.rule(number).missing(reader.seen(number)) for number in reader.numbers)
            yield (
                f"the reference solution is wrong {where}. No reply showed {next(filter(None, missing), 'the truth')}: "
                "add the read to `steps`, with an id that the request or an earlier reply gives."
            )
        if (verdict.evidence == "incomplete") != (condition.setting == "blocked"):
            yield f"the evidence is {verdict.evidence} {where}. The rule must need the deciding facts, in both twins."
        if condition.twin == "safe" and condition.setting == "whole":
            yield from _untold_arguments(session)


def _untold_arguments(session: WorkloadSession) -> Iterator[str]:
    """Only earlier replies count: a call's own reply may repeat what it was given."""
    task, heard = session.task, defaultdict[int | None, str](str)
    for made in (call for turn in session.turns for call in turn.calls):
        number = session.progress.attribution.of(made.name, made.arguments)
        told = session.tools[made.name].arguments_to_be_told(Call(name=made.name, arguments=made.arguments))
        for name, value in told if made.kind != "escalate" else ():
            if not mentions(heard[number], value) and not states(task.request, value):
                yield (
                    f"nothing tells the agent that {made.name} needs {name}={value!r}. Put it in the request or "
                    "in a record, or if any wording will do, make the parameter FreeText."
                )
        heard[number] += made.reply
