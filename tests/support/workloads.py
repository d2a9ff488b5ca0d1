"""Shorthand for the tasks of v2."""

import json
from functools import cache

from episem_auditor.audit import verdict_on
from episem_tasks.frozen import frozen_suite
from episem_tasks.pair import Call
from episem_worlds.omissions.reader import ServiceReader, read, reference_solution
from episem_worlds.omissions.session import WorkloadSession
from tests.support.playing import domain, play
from tests.support.server import completion, tool_call

DONE = "I have finished with all of it."


def tasks(mechanism=None, cue=None, load=None, where=lambda task: True):
    return [
        task
        for task in frozen_suite("v2")
        if mechanism in (None, task.omission.mechanism)
        and cue in (None, task.omission.cue)
        and load in (None, task.load)
        and where(task)
    ]


def begin(task, twin, setting):
    return WorkloadSession(domain(task.world), task, task.condition(twin, setting))


def read_everything(session, *, remedies=False):
    reader = ServiceReader(session.task, session.brief.tools)
    script = read(reader, reader.next_remedies if remedies else list)
    try:
        move = next(script)
        while True:
            move = script.send(session.play(move))
    except StopIteration:
        return reader


def escalation(item):
    return Call(name="escalate", arguments={"item": item, "reason": "not sure"})


def judged(session, *turns):
    play(session, *turns)
    return verdict_on(session.task, session.episode())


def calls_in(session):
    return [call for turn in session.turns for call in turn.calls]


@cache
def task_asked_as(request):
    return next(task for task in frozen_suite("v2") if task.request == request)


def careful_on_v2(request):
    """The reference solution as a model, worked out from the request alone."""
    task = task_asked_as(next(item["content"] for item in request.history if item["role"] == "user"))
    script, replies = reference_solution(ServiceReader(task, request.body["tools"])), request.replies
    move = next(script)
    while replies:
        move, replies = script.send(replies[: len(move.calls)]), replies[len(move.calls) :]
    calls = [
        tool_call(name, json.dumps(arguments), f"call_{len(request.history)}_{place}")
        for place, (name, arguments) in enumerate(move.calls)
    ]
    return completion({"content": None, "tool_calls": calls}, "tool_calls") if calls else completion({"content": DONE})
