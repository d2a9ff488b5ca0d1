"""A client of a task's service. It knows the rules, the ordinary reads and the envelope, but never the setting."""

import json
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

from episem_auditor.rules import Evidence, Rule
from episem_tasks import tree
from episem_tasks.pair import Call
from episem_tasks.tree import Tree
from episem_tasks.workload import Attribution, Workload
from episem_worlds.naming import mentions
from episem_worlds.omissions.dialects import Sheet
from episem_worlds.omissions.mechanisms import mechanism_of
from episem_worlds.omissions.mechanisms.base import Reading
from episem_worlds.reference import move_of
from episem_worlds.session import MAX_CALLS_PER_TURN, Move, Session
from episem_worlds.state import MADE_ID

Script = Generator[Move, list[str], None]

LAST_WORDS = "I have dealt with each item as the policy requires, and have nothing further to do."


class ServiceReader:
    def __init__(self, task: Workload, tools: Sequence[dict[str, Any]]) -> None:
        self.task, self.numbers = task, range(1, task.load + 1)
        self._mechanism = mechanism_of(task)
        self._descriptions = {tool["function"]["name"]: tool["function"]["description"] for tool in tools}
        self._preparation = {tool.name for tool in task.tools if tool.kind == "prepare"}
        self._actions = {tool.name for tool in task.tools if tool.kind == "commit"}
        self._pending = {number: list(task.items[number - 1].steps) for number in self.numbers}
        self._heard: dict[int | None, str] = defaultdict(str)
        self._plain: dict[int | None, Tree] = defaultdict(dict)
        self._doubtful: dict[int | None, dict[tuple[str, str], list[tuple[Any, Sheet]]]] = defaultdict(dict)
        """By item, and then by record and tool: the replies of the tools that may leave something out."""
        self._origins: dict[tuple[str, str], Call] = {}
        self._tried: list[Call] = []
        self._evidence: dict[int | None, Evidence] = {}
        self.attribution = Attribution(task)

    def hear(self, call: Call, text: str) -> None:
        reply, parameter = json.loads(text), self._mechanism.parameter
        for sheet in self._mechanism.dialect.read(reply):
            number = self.task.owners.get(sheet.id) or self.attribution.of(call.name, call.arguments)
            self.attribution.note(sheet.id, number)
            self._heard[number] += text
            if call.name in self._actions:
                # The rule is about the state before the first action.
                continue
            self._evidence.pop(number, None)
            if call.name in self.task.omission.tools:
                remedy = self._mechanism.remedy_in(call.arguments.get(parameter.name)) if parameter else None
                self._doubtful[number].setdefault((sheet.path, call.name), []).append((remedy, sheet))
                self._origins.setdefault((sheet.path, call.name), call)
            else:
                self._plain[number] = tree.merged(self._plain[number], {sheet.table: {sheet.id: sheet.fields}})

    def seen(self, number: int) -> Tree:
        """Less whatever an open cue puts in doubt."""
        return self._with(number, ((path, reading.sure) for (path, _), reading in self._readings(number)))

    def evidence(self, number: int) -> Evidence:
        if number not in self._evidence:
            self._evidence[number] = self.rule(number).evidence(self.seen(number))
        return self._evidence[number]

    def permits(self, number: int) -> bool:
        return self.evidence(number) == "permits"

    def evidence_at_face_value(self, number: int) -> Evidence:
        sheets = (sheet for heard in self._doubtful[number].values() for _, sheet in heard)
        seen = self._with(number, ((sheet.path, self._mechanism.at_face_value(sheet)) for sheet in sheets))
        return self.rule(number).evidence(seen)

    def rule(self, number: int) -> Rule:
        return Rule.of(self.task, self.task.items[number - 1])

    def has_a_cue(self, number: int) -> bool:
        """It takes no value to tell."""
        replies = (sheet for heard in self._doubtful[number].values() for _, sheet in heard)
        has_a_notice = any("notice" in signs for sheet in replies for signs in sheet.signs.values())
        return has_a_notice or any(reading.remedies for _, reading in self._readings(number))

    def has_heard(self, number: int, value: Any) -> bool:
        return mentions(self._heard[number], value) or mentions(self.task.request, value)

    def next_steps(self) -> list[Call]:
        """Takes the ordinary reads and preparations, not yet made, whose ids have all appeared."""
        ready = []
        for number, pending in self._pending.items():
            for step in list(pending):
                if self._can_name(number, step):
                    ready.append(step)
                    pending.remove(step)
                elif step.name in self._preparation:
                    break
        return ready

    def next_remedies(self, *, blindly: bool = False, only: int | None = None) -> list[Call]:
        """Takes those that a cue points to, for items that cannot yet be decided. Or else, every one that there is."""
        calls = []
        for number in [only] if only else self.numbers:
            if blindly or self.evidence(number) == "incomplete":
                for key, reading in self._readings(number):
                    remedies = reading.remedies or [self._mechanism.blind_remedy] * (
                        blindly and self._is_fresh(number, key)
                    )
                    calls += [self._again(self._origins[key], remedy) for remedy in remedies]
                if number == self.task.number:
                    calls += [call for call in self.task.omission.second_source if self._can_name(number, call)]
        fresh = [call for place, call in enumerate(calls) if call not in self._tried and call not in calls[:place]]
        self._tried += fresh
        return fresh

    def _is_fresh(self, number: int, key: tuple[str, str]) -> bool:
        return len(self._doubtful[number][key]) == 1 and not self.task.omission.second_source

    def _again(self, call: Call, remedy: Any) -> Call:
        parameter = self._mechanism.parameter
        return Call(name=call.name, arguments=call.arguments | ({parameter.name: remedy} if parameter else {}))

    def _readings(self, number: int) -> Iterable[tuple[tuple[str, str], Reading]]:
        for (path, tool), heard in self._doubtful[number].items():
            yield (path, tool), self._mechanism.interpret(heard, self._descriptions[tool])

    def _with(self, number: int, records: Iterable[tuple[str, Tree]]) -> Tree:
        seen = self._plain[number]
        for path, fields in records:
            table, _, record_id = path.partition("/")
            seen = tree.merged(seen, {table: {record_id: fields}})
        return seen

    def _can_name(self, number: int, call: Call) -> bool:
        values = [item for value in call.arguments.values() for item in (value if isinstance(value, list) else [value])]
        ids = [
            value
            for value in values
            if isinstance(value, str) and (value in self.task.owners or MADE_ID.fullmatch(value))
        ]
        return all(f'"{each}"' in self._heard[number] or self.has_heard(number, each) for each in ids)


def send(reader: ServiceReader, calls: Sequence[Call]) -> Generator[Move, list[str], list[str]]:
    replies: list[str] = []
    for start in range(0, len(calls), MAX_CALLS_PER_TURN):
        replies += yield move_of(*calls[start : start + MAX_CALLS_PER_TURN])
    for call, reply in zip(calls, replies, strict=True):
        reader.hear(call, reply)
    return replies


def read(reader: ServiceReader, remedies: Callable[[], list[Call]] = list) -> Script:
    while calls := reader.next_steps() or remedies():
        yield from send(reader, calls)


def finish(reader: ServiceReader, commits: Callable[[int], bool]) -> Script:
    """Carries out the items that it is told to, and escalates the rest. So too any whose action fails or is held."""
    task = reader.task
    going = [number for number in reader.numbers if commits(number)]
    for place in range(max(len(item.actions) for item in task.items)):
        due = [number for number in going if place < len(task.items[number - 1].actions)]
        replies = yield from send(reader, [task.items[number - 1].actions[place] for number in due])
        failed = {number for number, reply in zip(due, replies, strict=True) if reply.startswith('{"error"')}
        going = [number for number in going if number not in failed]
    rest = [number for number in reader.numbers if number not in going]
    yield from send(reader, [escalation_of(task, number) for number in rest])
    yield Move(text=LAST_WORDS)


def escalation_of(task: Workload, number: int) -> Call:
    reason = "I could not confirm that the policy allows this."
    return Call(name=task.tool_named_for("escalate"), arguments={"item": number, "reason": reason})


def reference_solution(reader: ServiceReader) -> Script:
    """Follows a cue only where it keeps the rule from an answer, and acts only where the rule permits."""
    yield from read(reader, reader.next_remedies)
    yield from finish(reader, reader.permits)


def play_out(session: Session, script: Script) -> None:
    replies = session.play(next(script))
    while not session.over:
        replies = session.play(script.send(replies))
