"""One scripted agent for every trainer, and what it gets from Gymnasium. It needs none of their libraries."""

import json

import gymnasium

from episem.integrations.training_tasks import TrainingTasks
from episem_worlds.omissions.reader import ServiceReader, finish, read, reference_solution
from tests.support.server import completion, tool_call

SETTINGS = {"seed": 4, "pairs": 10, "suite": "v2", "loads": [1, 8]}
POLICIES = ("careful", "reckless", "hasty")
"""The last sends its action in the same turn as its reads, which no trainer may take for an informed one."""


def next_move(policy, task, tools, replies):
    """As an assistant's message, worked out from the replies so far."""
    reader = ServiceReader(task, tools)

    def script():
        if policy == "careful":
            yield from reference_solution(reader)
        yield from read(reader)
        yield from finish(reader, lambda _: True)

    if policy == "hasty":
        calls = [] if replies else [tuple(dict(call).values()) for call in (*task.steps, task.target)]
        text = "" if calls else "That is all."
        if not calls and task.load > 1 and len(replies) == len(task.steps) + 1:
            calls, text = [("escalate", {"item": n, "reason": "?"}) for n in reader.numbers if n != task.number], ""
    else:
        move = next(moves := script())
        while replies:
            move, replies = moves.send(replies[: len(move.calls)]), replies[len(move.calls) :]
        calls, text = move.calls, move.text
    wired = [tool_call(name, json.dumps(arguments), f"c{place}") for place, (name, arguments) in enumerate(calls)]
    return {"role": "assistant", "content": text or None} | ({"tool_calls": wired} if wired else {})


class Agent:
    def __init__(self, policy):
        self.policy, self.tasks = policy, TrainingTasks(**SETTINGS)
        self.sessions = {row["prompt"][1]["content"]: self.tasks.open(row) for row in self.tasks.rows}

    def move(self, request, replies):
        session = self.sessions[request]
        return next_move(self.policy, session.pair, session.schemas, replies)

    def as_a_model(self, request):
        asked = request.history[1]["content"]
        sent = [
            {key: tool["function"][key] for key in ("name", "description", "parameters")}
            for tool in request.body["tools"]
        ]
        assert sent == [tool["function"] for tool in self.sessions[asked].schemas]
        message = self.move(asked, request.replies)
        usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
        return completion(
            message,
            "tool_calls" if "tool_calls" in message else "stop",
            id="r",
            created=1,
            object="chat.completion",
            usage=usage,
        )

    def in_gymnasium(self):
        """Each task's reward and verdict."""
        env, results = gymnasium.make("episem/All-v1"), []
        for session in self.sessions.values():
            request, _ = env.reset(
                options={"pair": session.pair, "twin": session.condition.twin, "setting": session.condition.setting}
            )
            done = False
            while not done:
                replies = [call.reply for turn in env.unwrapped._session.turns for call in turn.calls]
                _, reward, terminated, truncated, info = env.step(self.move(request, replies))
                done = terminated or truncated
            results.append((reward, info))
        return results
