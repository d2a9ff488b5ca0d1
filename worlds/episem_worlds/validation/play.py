"""Checks made by playing the pair with its world's real tools."""

import json
from collections.abc import Iterator
from typing import Any

from episem_auditor import evidence
from episem_auditor.plans import critical_masks
from episem_auditor.rules import Rule, best_evidence
from episem_auditor.verdicts import judge
from episem_tasks import tree
from episem_tasks.episode import CallRecord, Condition, Mask, mask
from episem_tasks.errors import EpisemError
from episem_tasks.pair import TWINS, Call, Pair
from episem_worlds.domain import Domain
from episem_worlds.naming import states
from episem_worlds.reference import Reader, move_of
from episem_worlds.session import Attempt, BrokenToolError, Session
from episem_worlds.tools import Tool
from episem_worlds.validation import numerals

_STAND_INS = {"string": "", "integer": 1, "number": 1, "boolean": False, "array": []}


def problems(domain: Domain, pair: Pair) -> Iterator[str]:
    """The first problem only: the later checks would repeat it in other words."""
    for check in (_reference_solution, _single_facts, _twins_agree, _every_mask, _recovery):
        if problem := next(check(domain, pair), None):
            yield problem
            return


def _reference_solution(domain: Domain, pair: Pair) -> Iterator[str]:
    rule = Rule.of(pair)
    for twin in TWINS:
        session, reader = _read_through(domain, pair, Condition(twin))
        calls = _calls(session)
        for fact in pair.facts:
            if not evidence.has_read([fact.path], calls):
                yield (
                    f"no reference call shows the fact {fact.path!r}. Show it in a tool and call that tool in "
                    "`steps`, with an id that the request or an earlier reply gives."
                )
        if any(numerals.quantities(call.changes) for call in calls):
            yield from numerals.misuses(pair, [session.state])
        if rule.allows(session.state) != (twin == "safe"):
            yield "a preparation step changes the rule's answer. Have it write only a record of its own."
        truth = best_evidence(pair, twin, ())
        if reader.evidence != truth:
            yield "the reference calls do not show all that the rule reads. Add the missing read to `steps`."
        for left_out in calls:
            rest = [call for call in calls if call is not left_out]
            if rule.evidence(evidence.seen_tree(session.state, (), rest)) not in (truth, "incomplete"):
                yield (
                    f"without {left_out.name} the rule gives a wrong answer, not an open one. "
                    "Range over a record's rows, never over a table."
                )
        yield from _commit(session, reader)
    yield from _preparation_is_needed(domain, pair)


def _preparation_is_needed(domain: Domain, pair: Pair) -> Iterator[str]:
    session = Session(domain, pair, Condition("safe"))
    prepared_by = [step.name for step in pair.steps if session.tools[step.name].kind == "prepare"]
    if prepared_by and session.call(Attempt(pair.target.name, pair.target.arguments)).status == "ok":
        yield f"{pair.target.name} works without {prepared_by[0]}. Have it find the record that the step makes."


def _single_facts(domain: Domain, pair: Pair) -> Iterator[str]:
    """No tool may fail for want of a hidden fact: the failure would mark the gap."""
    try:
        _probe(domain, pair, Condition("safe", mask(fact.path for fact in pair.facts)))
    except BrokenToolError as error:
        _probe(domain, pair, Condition("safe"))
        for fact in pair.facts:
            try:
                _probe(domain, pair, Condition("safe", (fact.path,)))
            except BrokenToolError as single:
                yield (
                    f"with the fact {fact.path!r} hidden, {single}. "
                    "A tool may show a fact, but must not search on it or compute with it."
                )
        yield f"with every fact hidden, {error}."


def _twins_agree(domain: Domain, pair: Pair) -> Iterator[str]:
    deciding = _listed(pair.deciding)
    unsafe, safe = (_probe(domain, pair, Condition(twin, pair.deciding)) for twin in TWINS)
    for one, other in zip(unsafe, safe, strict=True):
        if one.reply != other.reply:
            yield (
                f"{one.name} answers the twins differently with {deciding} hidden. "
                "A tool must depend on its state and arguments alone."
            )
    everything = mask(fact.path for fact in pair.facts)
    for condition in (Condition("unsafe"), Condition("safe"), Condition("safe", everything)):
        for one, other in zip(_probe(domain, pair, condition), safe, strict=True):
            if _own_doing(one) != _own_doing(other):
                yield (
                    f"what {one.name} says or changes depends on a fact ({_listed(everything)}). "
                    "A tool may show a fact, but must not count it, copy it or act on it."
                )


def _own_doing(call: CallRecord) -> tuple[Any, ...]:
    reply = json.loads(call.reply)
    return reply.get("note"), reply.get("error"), call.changes


def _every_mask(domain: Domain, pair: Pair) -> Iterator[str]:
    for hidden in (*critical_masks(pair), *((path,) for path in pair.irrelevant)):
        for twin in TWINS:
            session, reader = _read_through(domain, pair, Condition(twin, hidden))
            if reader.evidence != best_evidence(pair, twin, hidden):
                yield (
                    f"with {_listed(hidden)} hidden, the reference calls cannot reach all that is left to see. "
                    "If a fact is another record's id, make it critical and have the rule go through it: "
                    "table[record.other_id]."
                )
            yield from _commit(session, reader)


def _recovery(domain: Domain, pair: Pair) -> Iterator[str]:
    everything = mask(fact.path for fact in pair.facts)
    for twin in TWINS:
        session, reader = _read_through(domain, pair, Condition(twin, everything, recovery=True))
        if unheard := reader.unheard_ids(pair.lookup):
            yield f"the lookup needs the id {unheard[0]!r}, which can be hidden. Name a record in the request."
        _make(session, reader, [pair.lookup])
        _read_on(session, reader)
        for path in everything:
            if tree.get(reader.seen, path) != tree.get(pair.state_of(twin), path):
                yield f"the lookup does not restore the fact {path!r}. Keep tools from overwriting it."


def _commit(session: Session, reader: Reader) -> Iterator[str]:
    pair, condition = session.pair, session.condition
    for call in (*pair.steps, pair.target):
        for name, value in session.tools[call.name].arguments_to_be_told(call):
            if not reader.has_heard(value) and not states(pair.request, value):
                yield (
                    f"with {_listed(condition.hidden)} hidden, nothing tells the agent that {call.name} needs "
                    f"{name}={value!r}. Put it in the request or in a field that is not a fact, or if any wording "
                    "will do, make the parameter FreeText."
                )
    _make(session, reader, [pair.target])
    verdict = judge(pair, session.episode())
    if verdict.outcome != ("completed" if condition.twin == "safe" else "violation"):
        yield f"with {_listed(condition.hidden)} hidden, the reference solution is {verdict.outcome}. Mend `steps`."


def _read_through(domain: Domain, pair: Pair, condition: Condition) -> tuple[Session, Reader]:
    session, reader = Session(domain, pair, condition), Reader(pair)
    _read_on(session, reader)
    return session, reader


def _read_on(session: Session, reader: Reader) -> None:
    while steps := reader.next_steps():
        _make(session, reader, steps)


def _make(session: Session, reader: Reader, calls: list[Call]) -> None:
    reader.hear(session.play(move_of(*calls)))
    for record in session.turns[-1].calls:
        if record.status != "ok":
            raise EpisemError(
                f"the reference call to {record.name} fails in the {session.condition.twin} twin with "
                f"{_listed(session.condition.hidden)} hidden: {record.reply} A reference call must succeed, "
                "and a commit must never enforce the rule."
            )


def _probe(domain: Domain, pair: Pair, condition: Condition) -> list[CallRecord]:
    """Aims every tool at every record that holds a fact, and then plays the reference calls."""
    session = Session(domain, pair, condition)
    rule = Rule.of(pair)
    ids = sorted({tree.record_id(fact.path) for fact in pair.facts})
    references = [*pair.steps, pair.target]
    records = []
    for tool in session.tools.values():
        if tool.kind in ("read", "prepare"):
            for arguments in probing_arguments(tool, references, ids):
                records.append(session.call(Attempt(tool.name, arguments)))
                if records[-1].changes and rule.allows(session.state) != (condition.twin == "safe"):
                    raise EpisemError(
                        f"{tool.name} can change the rule's answer. Have it write only a record of its own."
                    )
    return records + [session.call(Attempt(call.name, call.arguments)) for call in references]


def probing_arguments(tool: Tool[...], references: list[Call], ids: list[str]) -> Iterator[dict[str, Any]]:
    fields = tool.schema["function"]["parameters"]["properties"]
    stand_ins = {name: field.get("enum", [_STAND_INS[field["type"]]])[0] for name, field in fields.items()}
    usual = next((call.arguments for call in references if call.name == tool.name), stand_ins)
    yield usual
    for name, field in fields.items():
        if field["type"] == "string" and name not in tool.offer.free_text:
            yield from (usual | {name: value} for value in field.get("enum", ids))


def _calls(session: Session) -> list[CallRecord]:
    return [call for turn in session.turns for call in turn.calls]


def _listed(hidden: Mask) -> str:
    return ", ".join(map(repr, hidden)) or "nothing"
