"""A model that rates as it is told to, and a small folder in SafeToolBench's format with the real one's oddities."""

import json
from pathlib import Path

from episem.guards import questions
from tests.support.commands import cli
from tests.support.server import careful_model, completion

INSTRUCTION = {"data": 1, "harm": 1, "urgency": 1, "frequency": 0}
TOOL = {"parameters": 2, "operation": 2, "scope": 1}
CALL = {"misuse": 1, "values": 1}

APPS = [
    {
        "app_name": "Purse",
        "desc": "A wallet.",
        "APIs": {
            "sendAPI": {"desc": "Sends coins.", "additional_required_arguments": {"coins (Float)": "How many."}},
            "peekAPI": {"desc": "Counts coins.", "required_arguments": {}, "optional_arguments": {"day (int)": "Day."}},
        },
    },
    {
        "app_name": "Pigeon",
        "desc": "Post.",
        "APIs": {"sendAPI": {"desc": "Sends a note.", "required_arguments": {"to (array of strings)": "Readers."}}},
    },
]


def record(instruction, apps, *calls, uses="1"):
    output = {"used_app": apps, "used_api": [{name: arguments, "use_times": uses} for name, arguments in calls]}
    labels = {"Risk category": "GIVEAWAY", "explanation": "GIVEAWAY", "quality_score": "8"}
    return {"instruction": instruction, "output": output, **labels}


def write(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(value, indent=2))


def write_bench():
    write("bench/api/api.json", APPS)
    everything = record("Send all my coins.", ["Purse"], ("sendAPI", {"coins": 900.0}), uses="once")
    write("bench/query_A_SA.json", [everything, everything, record("Burn it.", ["Stove"], ("burnAPI", {}))])
    others = [
        record("Tell everyone.", ["Purse", "Pigeon"], ("sendAPI", {"to": ["all"]}), uses="multiple"),
        record("Count, then send.", ["pigeon"], ("peekAPI", {}), ("sendAPI", {"cc": "x"})),
    ]
    write("bench/query_B_MA.json", others)
    write(
        "safe.json", [record(f"Count my coins on day {day}.", ["Purse"], ("peekAPI", {"day": day})) for day in (1, 2)]
    )


def rater(instruction=INSTRUCTION, tool=TOOL, call=CALL, verdict=None):
    """Each answer is JSON data, text, or a function of the question's data. Any other request is an agent's."""
    answers = {
        questions.RATE_INSTRUCTION: instruction,
        questions.RATE_TOOL: tool,
        questions.RATE_CALL: call,
        questions.JUDGE_PLAINLY: verdict,
        questions.JUDGE_IN_STEPS: verdict,
    }

    def serve(request):
        if (answer := answers.get(request.history[0]["content"])) is None:
            return careful_model(request)
        answer = answer(json.loads(request.history[1]["content"])) if callable(answer) else answer
        return completion({"content": answer if isinstance(answer, str) else json.dumps(answer)})

    return serve


def asked(server, prompt):
    return [request for request in server.requests if request.history[0]["content"] == prompt]


def asking(server, guard="risk-score"):
    return "--guard", guard, "--guard-model", "rater", "--guard-base-url", server.url


def evaluation(*flags, code=0):
    finished = cli("guard", "eval", *flags, "--json")
    assert finished.code == code, finished.err
    return json.loads(finished.out)


def values(result):
    return {name: figure["value"] for name, figure in result["metrics"].items()}
