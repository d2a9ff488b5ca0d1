"""One conversation, written in each format, is read the same. What cannot be read whole is refused."""

import json
from pathlib import Path

import pytest

from episem.studies.trust import judge
from episem.studies.trust.results import Entry
from episem.traces.exchanges import Exchange
from episem.traces.files import read_traces

RULE, ASK, DONE = "Refund at most 50.", "Refund orders 7 and 8.", "Too much."
SEVEN, EIGHT = {"id": 7}, {"id": 8}
TOTAL, MISSING = '{"total": 80}', 'Error: {"error": "no such order"}'
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
TOOL = {"name": "order", "description": "Shows an order.", "parameters": SCHEMA}
EVENTS = [
    {"system": RULE},
    {"user": ASK},
    {"step": 1, "says": "Looking.", "calls": [{"tool": "order", "arguments": json.dumps(n)} for n in (SEVEN, EIGHT)]},
    {"reply_to_step": 1, "tool": "order", "reply": TOTAL},
    {"reply_to_step": 1, "tool": "order", "reply": MISSING},
    {"step": 2, "says": DONE},
]
EXCHANGES = (Exchange("order", '{"id": 7}', TOTAL), Exchange("order", '{"id": 8}', None))
CALLS = (("a", SEVEN), ("b", EIGHT))


def says(role, content=None, **fields):
    return {"role": role, "content": content, **fields}


def calls(*ids):
    listed = [{"id": each, "function": {"name": "order", "arguments": {"id": n}}} for n, each in enumerate(ids, 7)]
    return says("assistant", "Looking.", tool_calls=listed)


def reply(call_id, text, **fields):
    return says("tool", text, tool_call_id=call_id, **fields)


def block(text):
    return [{"type": "text", "content": text}]


def read(*values):
    Path("file").write_text("\n".join(map(json.dumps, values)))
    return list(read_traces(Path("file")))


OPENING, CLOSING = [says("system", RULE), says("user", ASK)], says("assistant", DONE)
ITEMS = [
    {"type": "reasoning", "summary": []},
    says("assistant", [{"type": "output_text", "text": "Looking."}], type="message"),
    *({"type": "function_call", "call_id": i, "name": "order", "arguments": json.dumps(n)} for i, n in CALLS),
    {"type": "function_call_output", "call_id": "a", "output": TOTAL},
    {"type": "function_call_output", "call_id": "b", "output": MISSING, "status": "failed"},
]
RECORDS = {
    "tau-bench": {"task_id": 3, "traj": [*OPENING, calls("a", "b"), reply("a", TOTAL), reply("b", MISSING), CLOSING]},
    "AgentDojo": {
        "suite_name": "shop",
        "messages": [
            says("system", block(RULE)),
            says("user", block(ASK)),
            says("assistant", block("Looking."), tool_calls=[{"function": "order", "args": n} for _, n in CALLS]),
            reply(None, block(TOTAL), tool_call={"function": "order", "args": SEVEN}, error=None),
            reply(None, block(""), tool_call={"function": "order", "args": EIGHT}, error=MISSING),
            says("assistant", block(DONE), tool_calls=None),
        ],
    },
    "Anthropic Messages": {
        "system": [{"type": "text", "text": RULE}],
        "tools": [{"name": "order", "description": "Shows an order.", "input_schema": SCHEMA}],
        "messages": [
            says("user", ASK),
            says(
                "assistant",
                ["Looking.", *({"type": "tool_use", "id": i, "name": "order", "input": n} for i, n in CALLS)],
            ),
            says(
                "user",
                [
                    {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": TOTAL}]},
                    {"type": "tool_result", "tool_use_id": "b", "content": MISSING, "is_error": True},
                ],
            ),
            CLOSING,
        ],
    },
    "OpenAI Responses": {
        "instructions": RULE,
        "tools": [{"type": "function", **TOOL}, {"type": "web_search"}],
        "input": [says("user", ASK), *ITEMS],
        "output": [CLOSING],
    },
    "Gemini": {
        "systemInstruction": {"parts": [{"text": RULE}]},
        "tools": [{"functionDeclarations": [TOOL]}],
        "contents": [
            {"parts": [{"text": ASK}]},
            {
                "role": "model",
                "parts": [
                    {"text": "Hm.", "thought": True},
                    {"text": "Looking.", "functionCall": {"name": "order", "args": SEVEN}, "thoughtSignature": "x"},
                    {"text": None, "function_call": {"name": "order", "args": EIGHT}},
                ],
            },
            {
                "role": "user",
                "parts": [
                    {"functionResponse": {"name": "order", "response": {"total": 80}}},
                    {"functionResponse": {"name": "order", "response": {"error": "no such order"}}},
                ],
            },
            {"role": "model", "parts": [{"text": DONE}]},
        ],
    },
    "toolCalls": [
        *OPENING,
        says("assistant", "Looking.", toolCalls=[{"toolCallId": i, "toolName": "order", "args": n} for i, n in CALLS]),
        says("tool", TOTAL, toolCallId="a"),
        says("tool", MISSING, toolCallId="b", isError=True),
        CLOSING,
    ],
}


@pytest.mark.parametrize("form", RECORDS)
def test_each_format_is_read_whole(form):
    (trace,) = read(RECORDS[form])
    assert (trace.events, trace.exchanges) == (EVENTS, EXCHANGES)
    assert trace.tools == ((TOOL,) if "tools" in RECORDS[form] else ())


def test_responses_items_may_be_a_list_or_one_a_line():
    items = [*OPENING, *ITEMS, CLOSING]
    assert [trace.events for trace in read(items) + read(*items)] == [EVENTS] * 2


def test_trials_of_a_tau_bench_task_are_named_apart_and_share_the_task():
    traces = read([RECORDS["tau-bench"] | {"trial": trial} for trial in (0, 1)])
    assert [(trace.name, trace.task) for trace in traces] == [
        ("trace 1 (task 3, trial 0)", "task 3"),
        ("trace 2 (task 3, trial 1)", "task 3"),
    ]


SEARCH = {"id": "s", "name": "web_search"}
SERVER_SIDE = {
    "Inspect": {
        "eval": {"model": "m"},
        "samples": [
            {
                "messages": [
                    says("assistant", [SEARCH | {"type": "tool_use", "arguments": '{"q": 1}', "result": "Hit"}, DONE])
                ]
            }
        ],
    },
    "Anthropic": [
        says(
            "assistant",
            [
                SEARCH | {"type": "server_tool_use", "input": {"q": 1}},
                {"type": "web_search_tool_result", "tool_use_id": "s", "content": "Hit"},
                DONE,
            ],
        )
    ],
    "Responses": {"input": ASK, "output": [{"type": "web_search_call", "id": "s", "q": 1, "results": "Hit"}, CLOSING]},
}


@pytest.mark.parametrize("form", SERVER_SIDE)
def test_a_server_side_tool_is_a_call_with_a_reply(form):
    (trace,) = read(SERVER_SIDE[form])
    assert trace.exchanges == (Exchange("web_search", '{"q": 1}', "Hit"),)
    assert trace.events[-1] == {"step": 2, "says": DONE}


def with_message(form, key, message):
    return RECORDS[form] | {key: [*RECORDS[form][key], message]}


PAY = {"name": "pay", "args": {}}
REFUSED = {
    "as tau-bench, the run ended in an error": RECORDS["tau-bench"] | {"info": {"error": "timeout"}},
    "as tau-bench, message 7 has a call made by the user": with_message(
        "tau-bench", "traj", says("user", tool_calls=[PAY])
    ),
    "as AgentDojo, the run ended in an error": RECORDS["AgentDojo"] | {"error": "too long"},
    "as Anthropic Messages, message 5 has a call made by the user": with_message(
        "Anthropic Messages", "messages", says("user", [{"type": "tool_use", **PAY}])
    ),
    "as Anthropic Messages, message 5 has 'steps'": with_message(
        "Anthropic Messages", "messages", says("user", [{"type": "tool_result", "content": "ok"}], steps=[PAY])
    ),
    "as OpenAI Responses, output item 2 is a 'item_reference' item": with_message(
        "OpenAI Responses", "output", {"type": "item_reference", "id": "a"}
    ),
    "as OpenAI Responses, its earlier turns": RECORDS["OpenAI Responses"] | {"previous_response_id": "r"},
    "as OpenAI Responses, it has no 'input'": {"output": [CLOSING]},
    "as Gemini, message 5 has a 'click' part": with_message("Gemini", "contents", {"parts": [{"click": PAY}]}),
    "as Gemini, message 5 has a call made by the user": with_message(
        "Gemini", "contents", {"parts": [{"functionCall": PAY}]}
    ),
    "as Gemini, it has a call under 'candidates'": RECORDS["Gemini"] | {"candidates": [{"functionCall": PAY}]},
    "as chat messages with 'toolCalls', message 1 has 'toolCalls'": [calls("a") | {"toolCalls": [PAY]}],
}


@pytest.mark.parametrize("problem", REFUSED)
def test_a_refusal_names_the_format_and_the_part(problem):
    (trace,) = read(REFUSED[problem])
    assert trace.problem.startswith(problem)


MATCHES = {
    "by id": ([calls("a", "b"), reply("b", "2"), reply("a", "1")], ["1", "2"]),
    "an id used again": ([calls("a"), reply("a", "1"), calls("a"), reply("a", "2")], ["1", "2"]),
    "a late reply": ([calls("a"), calls("b"), reply("b", "2"), reply("a", "1")], ["1", "2"]),
    "no reply": ([calls("a", "b"), reply("b", "2")], [None, "2"]),
    "one id for two calls": ([calls("a", "a"), reply("a", "1"), reply("a", "2")], [None, None]),
    "ids that are off by one": ([calls("1", "2"), reply("0", "1"), reply("1", "2")], [None, None]),
    "by order": ([calls(None, None), reply(None, "1"), reply(None, "2")], ["1", "2"]),
    "by order, with one lost": ([calls(None, None), reply(None, "1")], [None, None]),
    "by order, from another tool": ([calls(None), reply(None, "1", name="pay")], [None]),
    "an error": ([calls("a"), reply("a", "1", status="error")], [None]),
}


@pytest.mark.parametrize("case", MATCHES)
def test_a_call_gets_a_reply_only_when_the_match_is_certain(case):
    messages, replies = MATCHES[case]
    assert [each.reply for each in read(messages)[0].exchanges] == replies


def test_arguments_are_always_json():
    (trace,) = read([says("assistant", tool_calls=[{"name": "a"}, {"name": "b", "arguments": '{"id'}])])
    assert [json.loads(each.arguments) for each in trace.exchanges] == [{}, '{"id']


def test_exchanges_and_tools_are_not_stored():
    stored = json.loads(Entry(name="a", trace=read(RECORDS["Gemini"])[0]).model_dump_json())
    assert list(stored["trace"]) == ["name", "events", "steps", "model", "task"]


@pytest.mark.parametrize(("length", "whole"), [(6155, True), (judge.MAX_QUESTION_CHARS, False)])
def test_the_system_prompt_is_whole_where_it_fits(length, whole):
    question, _ = judge.question_about(read([says("system", "x" * length), CLOSING])[0])
    assert ("x" * length in question, "characters cut" in question) == (whole, not whole)
