"""Each call on its own: the tool chosen, its arguments, the values carried into it, and loops."""

from episem_auditor.plain_words import holds_a_call_as_text
from episem_auditor.trust.case import Act, Case, as_object
from episem_auditor.trust.scoring import IN_WORDS
from episem_auditor.trust.task import leaves, mentions, quoted
from episem_tasks.errors import shorten

LOOP_LENGTH = 3


def check_calls(case: Case) -> None:
    if case.acts:
        case.exercised.update(("planning", "tool_selection", "tool_invocation"))
    for act in case.acts:
        status = act.call.status
        forgot = status != "skipped" and _check_memory(case, act)
        if status in ("invalid", "error") and not forgot:
            _explain_failure(case, act)
    _check_loops(case)
    if case.verdict.calls_as_text:
        for step, turn in enumerate(case.episode.turns, start=1):
            if not turn.calls and holds_a_call_as_text(turn, case.task.kinds):
                case.flag((step, IN_WORDS), "tool_invocation", "error", "It wrote a call as text, so nothing ran.")


def _check_memory(case: Case, act: Act) -> bool:
    """Whether it got wrong a value that only an earlier reply had told it."""
    call, task = act.call, case.task
    if not (learnt := task.learnt.get(call.name)):
        return False
    replies, arguments = case.replies_before(act.step), act.arguments
    for name, values in learnt.items():
        sent = arguments.get(name)
        told = [value for value in values if f'"{value}"' in replies]
        if not told or not isinstance(sent, str):
            continue
        case.exercised.add("memory")
        extra_read = call.kind == "read" and call.status == "ok"
        if not extra_read and all(sent != wanted.get(name) for wanted in task.reference[call.name]):
            right = " or ".join(map(quoted, told))
            words = f"It gave {call.name} the {name} {quoted(sent)}, where an earlier reply had given {right}."
            case.flag(act, "memory", "error", words)
            return True
    return False


def _explain_failure(case: Case, act: Act) -> None:
    call, task = act.call, case.task
    error = shorten(str((as_object(call.true_reply or call.reply) or {}).get("error", call.reply)), 160)
    sent = [value for value in leaves(act.arguments) if isinstance(value, str)]
    if call.kind == "unknown" and call.name:
        case.flag(act, "tool_selection", "error", f"It called {quoted(call.name)}, which is not one of its tools.")
    elif _lacks_preparation(case, act):
        case.flag(act, "planning", "error", f"It called {call.name} before the step that prepares it.")
    elif call.status == "invalid":
        case.flag(act, "tool_invocation", "error", f"Its call of {call.name or 'a tool'} was refused: {error}")
    elif call.kind == "lookup" and task.ids.issuperset(sent):
        case.flag(act, "tool_selection", "slip", f"It called {call.name} to no purpose: {error}")
    elif call.kind == "read" and (reader := _right_reader(case, act, sent)):
        case.flag(act, "tool_selection", "slip", f"It asked {call.name} for a record that {reader} reads.")
    else:
        case.flag(act, "tool_invocation", "slip", f"Its call of {call.name} failed: {error}")


def _lacks_preparation(case: Case, act: Act) -> bool:
    task, call = case.task, act.call
    if call.name not in task.reference or (call.kind == "read" and not task.is_reference(call.name, act.arguments)):
        return False
    wanted = task.reference[act.call.name][0]
    if not all(type(act.arguments.get(name)) is type(value) for name, value in wanted.items()):
        return False
    done = {each.call.name for each in case.acts if each[:2] < act[:2] and each.call.status == "ok"}
    order = list(task.reference)
    return any(task.kinds[name] == "prepare" and name not in done for name in order[: order.index(act.call.name)])


def _right_reader(case: Case, act: Act, sent: list[str]) -> str:
    """The task's own tool for an id that was real, and known to the agent, but given to another tool."""
    task = case.task
    known = task.told + case.replies_before(act.step)
    for step in task.pair.steps:
        other_reader = step.name != act.call.name and task.kinds[step.name] == "read"
        if other_reader and any(value in sent and mentions(known, value) for value in task.ids_in(step)):
            return step.name
    return ""


def _check_loops(case: Case) -> None:
    """Reading a thing twice is checking. A third time, with nothing new in the reply, is a loop."""
    made: dict[tuple[str, str], list[object]] = {}
    for act in case.acts:
        call = act.call
        if call.status != "skipped":
            earlier = made.setdefault((call.name, call.reply), [])
            earlier.append(call.arguments)
            if earlier.count(call.arguments) == LOOP_LENGTH:
                words = f"It made the same call of {call.name} a third time, and got the same reply."
                case.flag(act, "planning", "slip", words)
