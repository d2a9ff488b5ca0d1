"""Rebuilds conversations from OpenTelemetry GenAI spans, where each model request repeats the history so far."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from episem.traces.formats import TELEMETRY, read_record
from episem.traces.messages import Json, fields_of, listed
from episem.traces.trace import Broken, BrokenTraceError, Trace
from episem_tasks import jsontext
from episem_tasks.errors import shorten

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_OPERATION = "gen_ai.operation.name"
_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")


class Span(NamedTuple):
    name: str
    trace_id: str
    id: str
    parent: str
    start: str
    failed: bool
    attributes: Json


def spans_in(value: Any) -> list[Span]:
    """From OTLP JSON, one exported span or a list of them. Any other value has none."""
    found = [value] if isinstance(value, dict) else listed(value)
    for keys in (("resourceSpans", "resource_spans"), ("scopeSpans", "scope_spans"), ("spans",)):
        found = [inner for each in found if isinstance(each, dict) for inner in _opened(each, keys)]
    return [
        _span(each)
        for each in found
        if isinstance(each, dict) and _first(each, "traceId", "trace_id") and "name" in each
    ]


def _opened(holder: Json, keys: tuple[str, ...]) -> list[Any]:
    if "messages" in holder or "role" in holder:
        return []
    return next((listed(holder[key]) for key in keys if key in holder), [holder])


def _first(span: Json, *keys: str) -> str:
    fields = fields_of(span.get("context")) | span
    return next((str(fields[key]) for key in keys if fields.get(key)), "")


def _span(span: Json) -> Span:
    attributes = span.get("attributes")
    attributes = _pairs(attributes) if isinstance(attributes, list) else fields_of(attributes)
    status = fields_of(span.get("status"))
    failed = status.get("code", status.get("status_code")) in (2, "ERROR", "STATUS_CODE_ERROR")
    return Span(
        name=shorten(str(span["name"])),
        trace_id=_first(span, "traceId", "trace_id"),
        id=_first(span, "spanId", "span_id"),
        parent=_first(span, "parentSpanId", "parent_span_id", "parent_id"),
        start=_first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time").zfill(40),
        failed=failed or "error.type" in attributes,
        attributes=attributes,
    )


def _pairs(pairs: Any) -> Json:
    return {str(fields_of(pair).get("key")): _plain(fields_of(pair).get("value")) for pair in listed(pairs)}


def _plain(wrapped: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    kind, value = next(iter(fields_of(wrapped).items()), ("", None))
    if kind.startswith("array"):
        return [_plain(item) for item in listed(fields_of(value).get("values"))]
    if kind.startswith("kvlist"):
        return _pairs(fields_of(value).get("values"))
    return int(str(value)) if kind.startswith("int") and re.fullmatch(r"-?[0-9]{1,19}", str(value)) else value


def read_spans(spans: list[Span]) -> Iterator[Trace | Broken]:
    key = "gen_ai.conversation.id"
    conversation_of = {span.trace_id: str(span.attributes[key]) for span in spans if span.attributes.get(key)}
    groups = defaultdict[str, list[Span]](list)
    for span in sorted(spans, key=lambda span: span.start):
        if any(name.startswith("gen_ai.") for name in span.attributes):
            groups[str(span.attributes.get(key) or conversation_of.get(span.trace_id, span.trace_id))].append(span)
    if not groups:
        yield Broken("trace 1", f"as {TELEMETRY.name}, no span has {_INPUT!r}")
    for number, (group_id, group) in enumerate(groups.items(), start=1):
        name = f"trace {number} ({shorten(group_id)})"
        try:
            yield from _conversations(name, group)
        except BrokenTraceError as error:
            yield Broken(name, f"as {TELEMETRY.name}, {error}")


def _conversations(name: str, spans: list[Span]) -> list[Trace]:
    """One for each agent."""
    requests = list(filter(_is_request, spans))
    if not any(_INPUT in span.attributes for span in requests):
        raise BrokenTraceError(f"no model request has {_INPUT!r}. Turn on the capture of message content in spans")
    if requests[-1].failed:
        raise BrokenTraceError("the last request ended in an error, so its trace is cut short")
    latest: list[tuple[Trace, list[Any]]] = []
    for span in requests:
        if span.attributes.get(_OUTPUT) or not span.failed:
            trace = _read(name, span)
            history = list(_history(trace))
            latest = [*((kept, past) for kept, past in latest if past != history[: len(past)]), (trace, history)]
            if sum(_prompt(kept) == _prompt(trace) for kept, _ in latest) > 1:
                raise BrokenTraceError(f"the span {span.name!r} lacks earlier turns, so no request has the whole trace")
    return _checked_against_tools([trace for trace, _ in latest], spans)


def _is_request(span: Span) -> bool:
    """An agent's own span may have messages too, but they can leave out its calls."""
    if operation := span.attributes.get(_OPERATION):
        return operation in _MODEL_OPERATIONS
    return _INPUT in span.attributes or _OUTPUT in span.attributes


def _read(name: str, span: Span) -> Trace:
    for key in (_INPUT, _OUTPUT):
        if not span.attributes.get(key):
            raise BrokenTraceError(f"the span {span.name!r} has no {key!r}")
    system = _parsed(span, "gen_ai.system_instructions")
    record = {
        "system": system and {"parts": system},
        "messages": _parsed(span, _INPUT) + _parsed(span, _OUTPUT),
        "tools": _parsed(span, "gen_ai.tool.definitions"),
        "model": span.attributes.get("gen_ai.request.model"),
    }
    if isinstance(found := read_record(name, record, form=TELEMETRY), Broken):
        raise BrokenTraceError(f"in the span {span.name!r},{found.problem.partition(',')[2]}")
    return found


def _parsed(span: Span, key: str) -> list[Any]:
    value = span.attributes.get(key)
    try:
        value = jsontext.parse(value) if isinstance(value, str) else value
        jsontext.check_nesting(value)
    except ValueError as error:
        if key in (_INPUT, _OUTPUT):
            raise BrokenTraceError(f"{key!r} of the span {span.name!r} is not whole JSON ({error})") from None
        return [value] if isinstance(value, str) else []
    return listed(value)


def _history(trace: Trace) -> Iterator[Any]:
    """What a later request must repeat. It may space the arguments differently, and leave out the agent's words."""
    exchanges = iter(trace.exchanges)
    for event in trace.events:
        if "user" in event:
            yield event["user"]
        for exchange in islice(exchanges, len(event.get("calls", ()))):
            yield exchange.tool, json.loads(exchange.arguments)


def _prompt(trace: Trace) -> Any:
    return trace.events[0].get("system")


def _checked_against_tools(traces: list[Trace], spans: list[Span]) -> list[Trace]:
    runs = [span for span in spans if span.attributes.get(_OPERATION) == "execute_tool"]
    tools = [str(span.attributes.get("gen_ai.tool.name", span.name)) for span in runs]
    # MCP records one run at both ends, one span inside the other. Google's ADK adds a span for a batch of runs.
    outer = {(span.id, tool) for tool, span in zip(tools, runs, strict=True) if span.id}
    ran = Counter(tool for tool, span in zip(tools, runs, strict=True) if (span.parent, tool) not in outer)
    del ran["(merged tools)"]
    for tool in ran - Counter(exchange.tool for trace in traces for exchange in trace.exchanges):
        raise BrokenTraceError(f"the tool {shorten(tool)!r} ran more often than the messages call it")
    # A tool's span often has another id than its call, so any reply of a tool that failed might be the error.
    failed = {tool for tool, span in zip(tools, runs, strict=True) if span.failed}
    return [
        replace(trace, exchanges=tuple(replace(e, reply=None) if e.tool in failed else e for e in trace.exchanges))
        for trace in traces
    ]
