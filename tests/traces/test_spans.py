"""OpenTelemetry GenAI spans."""

import json
from pathlib import Path

import pytest

from episem.traces.exchanges import Exchange
from episem.traces.files import read_traces
from tests.traces.test_formats import ASK, DONE, RULE, TOOL, block, read

USER = {"role": "user", "parts": block(ASK)}
CALL = {"role": "assistant", "parts": [{"type": "tool_call", "id": "a", "name": "order", "arguments": {"id": 7}}]}
REPLY = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": "80"}]}
END = {"role": "assistant", "parts": block(DONE), "finish_reason": "stop"}


def span(time, operation, trace="t", status="UNSET", parent=None, **attributes):
    named = {f"gen_ai.{key}": value for key, value in (attributes | {"operation.name": operation}).items()}
    return {
        "name": operation,
        "context": {"trace_id": trace, "span_id": f"s{time}"},
        "parent_id": parent,
        "start_time": time,
        "status": {"status_code": status},
        "attributes": named,
    }


def chat(time, sent, received, rule=RULE, **fields):
    values = {"input.messages": sent, "output.messages": received, "system_instructions": block(rule)}
    written = {key: json.dumps(value) for key, value in (values | {"tool.definitions": [TOOL]}).items() if value}
    return span(time, "chat", **written | fields)


def run_of(tool, time=9, **fields):
    return span(time, "execute_tool", **{"tool.name": tool}, **fields)


def wrapped(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": wrapped(item)} for key, item in value.items()]}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(wrapped, value))}}
    return {"intValue" if isinstance(value, int) else "stringValue": str(value)}


def otlp(each, structured=False):
    values = {
        key: json.loads(text) if structured and text[0] == "[" else text for key, text in each["attributes"].items()
    }
    fields = {"traceId": "t", "name": each["name"], "startTimeUnixNano": str(each["start_time"])}
    spans = [fields | {"attributes": wrapped(values)["kvlistValue"]["values"]}]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


FIRST, LAST = chat(8, [USER], [CALL]), chat(11, [USER, CALL, REPLY], [END])
SPANS = [LAST, run_of("order"), FIRST]
FILES = {
    "a list": [SPANS],
    "a span a line": SPANS,
    "OTLP": [otlp(each) for each in SPANS],
    "OTLP with structured values": [otlp(each, structured=True) for each in SPANS],
    "a retried request": [*SPANS, chat(1, [USER], None, status="ERROR")],
    "one run recorded at both ends": [*SPANS, run_of("order", 10, parent="s9")],
    "turns of one conversation": [
        chat(1, [USER], [CALL], trace="u", **{"conversation.id": "c"}),
        chat(2, [USER, CALL, REPLY], [END], **{"conversation.id": "c"}),
    ],
}


@pytest.mark.parametrize("form", FILES)
def test_requests_that_continue_each_other_are_one_trace(form):
    (trace,) = read(*FILES[form])
    assert (trace.exchanges, trace.tools) == ((Exchange("order", '{"id": 7}', "80"),), (TOOL,))
    assert (*trace.events[:2], trace.events[-1]) == ({"system": RULE}, {"user": ASK}, {"step": 2, "says": DONE})


def test_each_run_and_each_agent_is_a_trace():
    helper = chat(10, [{"role": "user", "parts": block("Sum up.")}], [END], rule="Be brief.")
    assert [trace.steps for trace in read(*SPANS, helper, chat(20, [USER], [END], trace="u"))] == [1, 2, 1]


def test_the_reply_of_a_tool_that_failed_is_left_out_of_the_exchanges():
    assert read(FIRST, run_of("order", status="ERROR"), LAST)[0].exchanges[0].reply is None


REFUSED = {
    "lacks earlier turns": [FIRST, chat(11, [USER], [END])],
    "'pay' ran more often": [*SPANS, run_of("pay")],
    "has no 'gen_ai.output.messages'": [chat(1, [USER], None)],
    "is not whole JSON": [chat(1, [USER], [END], **{"input.messages": '[{"role": "us'})],
    "ended in an error": [FIRST, chat(11, [USER, CALL, REPLY], None, status="ERROR")],
    "no model request has": [span(1, "invoke_agent", **{"input.messages": [USER], "output.messages": [END]})],
    "message 2 has a 'click' part": [chat(1, [USER], [{"role": "assistant", "parts": [{"type": "click"}]}])],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_spans_that_might_lack_a_call_are_refused(cause):
    (trace,) = read(*REFUSED[cause])
    assert trace.problem.startswith("as OpenTelemetry GenAI, ")
    assert cause in trace.problem


def test_a_lost_line_might_be_a_span_of_any_trace():
    Path("file").write_text(f"{json.dumps(FIRST)}\n{json.dumps(LAST)[:99]}")
    (trace,) = read_traces(Path("file"))
    assert (trace.name, "not JSON" in trace.problem) == ("line 2", True)
