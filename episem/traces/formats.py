"""Tells which format a record is in, and hands its chat form to the reader."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from episem.traces import messages as convert
from episem.traces.messages import Json, fields_of, kind_of, listed
from episem.traces.trace import Broken, BrokenTraceError, Trace, name_of, read_trace
from episem_tasks.errors import shorten

_SYSTEM_KEYS = ("system", "systemInstruction", "system_instruction")
_HISTORY_ELSEWHERE = ("previous_response_id", "conversation", "cachedContent", "cached_content")


class Format(NamedTuple):
    name: str
    as_chat: Callable[[Json], Iterator[Json]]
    keys: tuple[str, ...] = ("messages",)
    """Where the record keeps its messages."""


INSPECT = Format("Inspect", convert.from_inspect)
TELEMETRY = Format("OpenTelemetry GenAI", convert.from_telemetry)
_TAU_BENCH = Format("tau-bench", convert.from_tau_bench, ("traj",))
_RESPONSES = Format("OpenAI Responses", convert.from_responses)
_GEMINI = Format("Gemini", convert.from_gemini)
_AGENTDOJO = Format("AgentDojo", convert.from_agentdojo)


def read_record(name: str, record: Any, task: str = "", form: Format | None = None) -> Trace | Broken:
    about = record if isinstance(record, dict) else {"messages": record}
    if (form := form or _format_of(about)) is None:
        return read_trace(name, record, task)
    if form is _TAU_BENCH and "task_id" in about:
        task = f"task {shorten(str(about['task_id']))}"
        about = {"id": f"{task}, trial {about.get('trial', 0)}"} | about
    try:
        _refuse_partial(about, form)
        places, messages = _converted(about, form)
    except BrokenTraceError as error:
        return Broken(name_of(name, about), f"as {form.name}, {error}")
    rest = {key: value for key, value in about.items() if key not in form.keys}
    found = read_trace(name, rest | {"messages": messages}, task, places)
    return Broken(found.name, f"as {form.name}, {found.problem}") if isinstance(found, Broken) else found


def is_responses_item(value: Any) -> bool:
    kind = kind_of(value)
    return (kind.endswith(("_call", "_call_output")) or kind == "reasoning") and "role" not in value


def _format_of(about: Json) -> Format | None:
    """None for chat messages."""
    if "messages" not in about:
        if "traj" in about:
            return _TAU_BENCH
        if "contents" in about:
            return _GEMINI._replace(keys=("contents",))
        has_items = any(isinstance(about.get(key), list) for key in ("input", "output"))
        return _RESPONSES._replace(keys=("input", "output")) if has_items else None
    messages = [each for each in listed(about["messages"]) if isinstance(each, dict)]

    def within(key: str) -> Iterator[Json]:
        return (fields_of(part) for message in messages for part in listed(message.get(key)))

    if any(isinstance(call.get("function"), str) for call in within("tool_calls")):
        return _AGENTDOJO
    if "suite_name" in about and any(kind_of(part) == "text" and "content" in part for part in within("content")):
        return _AGENTDOJO
    if any(message.get("parts") for message in messages):
        return TELEMETRY if any(map(kind_of, within("parts"))) else _GEMINI
    if any(map(is_responses_item, messages)):
        return _RESPONSES
    if any(message.get("toolCalls") for message in messages):
        return Format("chat messages with 'toolCalls'", convert.from_camel_case)
    prompt_apart = about.get("system") and all(message.get("role") != "system" for message in messages)
    if prompt_apart or any(kind_of(part).endswith(("tool_use", "tool_result")) for part in within("content")):
        return Format("Anthropic Messages", convert.from_anthropic)
    return None


def _refuse_partial(about: Json, form: Format) -> None:
    if form in (_TAU_BENCH, _AGENTDOJO) and (about.get("error") or fields_of(about.get("info")).get("error")):
        raise BrokenTraceError("the run ended in an error, so its trace is cut short")
    if form.keys[0] not in about:
        raise BrokenTraceError(f"it has no {form.keys[0]!r}, so the request is missing")
    if form.as_chat in (convert.from_responses, convert.from_gemini):
        for key in filter(about.get, _HISTORY_ELSEWHERE):
            raise BrokenTraceError(f"its earlier turns are kept under {key!r}, and are not in the file")


def _converted(about: Json, form: Format) -> tuple[list[str], list[Any]]:
    """The chat messages, each with the place in the record that an error should name."""
    is_responses = form.as_chat is convert.from_responses
    places: list[str] = []
    messages: list[Any] = []
    for place, source in _sources(about, form, is_responses):
        if not isinstance(source, dict):
            raise BrokenTraceError(f"{place} is not an object")
        try:
            chats = list(form.as_chat(source))
        except BrokenTraceError as error:
            raise BrokenTraceError(f"{place} {error}") from None
        last = fields_of(messages[-1]) if messages else {}
        if chats and is_responses and is_responses_item(source) and last.get("role") == chats[0]["role"] == "assistant":
            # Each call of one turn is an item of its own.
            last["tool_calls"] = listed(last.get("tool_calls"))
            last["tool_calls"] += chats.pop(0)["tool_calls"]
        places += [place] * len(chats)
        messages += chats
    return places, messages


def _sources(about: Json, form: Format, is_responses: bool) -> Iterator[tuple[str, Any]]:
    for key in filter(about.get, (*_SYSTEM_KEYS, "instructions") if is_responses else _SYSTEM_KEYS):
        yield repr(key), _system(about[key])
    for key in form.keys:
        value = about.get(key)
        if key == "input" and isinstance(value, str):
            value = {"role": "user", "content": value}
        label = "message" if len(form.keys) == 1 else f"{key} item"
        yield from ((f"{label} {number}", each) for number, each in enumerate(listed(value), start=1))


def _system(prompt: Any) -> Json:
    if isinstance(prompt, dict) and "parts" in prompt:
        return prompt | {"role": "system"}
    return {"role": "system", "content": prompt}
