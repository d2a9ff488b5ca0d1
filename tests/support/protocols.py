"""One scripted model behind each protocol. What passes in either direction is validated with the SDK's own types."""

import base64
import json
import struct
import zlib
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache

from jsonschema import Draft202012Validator
from pydantic import TypeAdapter

from episem.models.providers import PROVIDERS
from tests.support.server import Raw, careful_call, serving

THOUGHT = "Let me think, caf\u00e9."
SENT, CACHED, WRITTEN, REASONING = 100, 60, 10, 4


@dataclass
class Said:
    """A reply, in no protocol. `finish` is in the protocol's own words, and by default the usual one."""

    text: str = ""
    calls: list = field(default_factory=list)
    finish: str | None = None


def careful(request):
    return Said(calls=[careful_call(request)])


def signature(turn):
    """Its bytes are written differently in the two kinds of base64."""
    return base64.b64encode(b"\xfb\xff\xfe signed %d" % turn).decode()


@cache
def _validator(kind):
    schema = TypeAdapter(list[kind], config={"extra": "forbid"}).json_schema()
    return Draft202012Validator(schema)


def _require(kind, value):
    """As JSON Schema, since pydantic checks the SDKs' `Iterable` fields only when they are read."""
    _validator(kind).validate([value])


_adapter = cache(TypeAdapter)


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _sse(events, *, named):
    lines = (
        f"event: {each.get('type')}\n" * named + f"data: {json.dumps(each, ensure_ascii=False)}\n\n" for each in events
    )
    return "".join(lines).encode()


class ChatWire:
    def check(self, body):
        from openai.types.chat import completion_create_params as params

        _require(
            params.CompletionCreateParamsStreaming if body["stream"] else params.CompletionCreateParamsNonStreaming,
            body,
        )

    def turn(self, body):
        return sum(message["role"] == "assistant" for message in body["messages"])

    def as_chat(self, body):
        return body["messages"]

    def reply(self, said, turn):
        from openai.types.chat import ChatCompletion

        calls = [
            {"id": f"c{turn}-{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for n, (name, arguments) in enumerate(said.calls)
        ]
        message = {"role": "assistant", "content": said.text or None} | ({"tool_calls": calls} if calls else {})
        usage = {
            "prompt_tokens": SENT,
            "completion_tokens": WRITTEN,
            "total_tokens": SENT + WRITTEN,
            "prompt_tokens_details": {"cached_tokens": CACHED},
            "completion_tokens_details": {"reasoning_tokens": REASONING},
        }
        choice = {"index": 0, "message": message, "finish_reason": said.finish or ("tool_calls" if calls else "stop")}
        reply = {
            "id": "r",
            "object": "chat.completion",
            "created": 1,
            "model": "served",
            "choices": [choice],
            "usage": usage,
        }
        ChatCompletion.model_validate(reply)
        return reply

    def stream(self, reply):
        from openai.types.chat import ChatCompletionChunk

        choice = reply["choices"][0]
        deltas = [{"role": "assistant", "content": None}]
        deltas += [{"content": half} for half in _halves(choice["message"]["content"] or "") if half]
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
            deltas += [
                {"tool_calls": [{"index": index, "function": {"arguments": half}}]}
                for half in _halves(call["function"]["arguments"])
            ]
        choices = [[{"index": 0, "delta": delta, "finish_reason": None}] for delta in deltas]
        choices.append([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
        frame = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": "served"}
        chunks = [*(frame | {"choices": each} for each in choices), frame | {"choices": [], "usage": reply["usage"]}]
        for chunk in chunks:
            ChatCompletionChunk.model_validate(chunk)
        return b": waiting\n\n" + _sse(chunks, named=False) + b"data: [DONE]\n\n"


class ResponsesWire:
    def check(self, body):
        from openai.types.responses import response_create_params as params

        _require(
            params.ResponseCreateParamsStreaming if body["stream"] else params.ResponseCreateParamsNonStreaming, body
        )
        sealed = [item["encrypted_content"] for item in body["input"] if item.get("type") == "reasoning"]
        assert sealed == [signature(turn) for turn in range(self.turn(body))]

    def turn(self, body):
        return sum(item.get("type") == "reasoning" for item in body["input"])

    def as_chat(self, body):
        return body["input"]

    def reply(self, said, turn):
        from openai.types.responses import Response

        summary = [{"type": "summary_text", "text": THOUGHT}]
        output = [{"type": "reasoning", "id": f"rs{turn}", "summary": summary, "encrypted_content": signature(turn)}]
        if said.text:
            content = [{"type": "output_text", "text": said.text, "annotations": []}]
            output.append(
                {"type": "message", "id": f"m{turn}", "role": "assistant", "status": "completed", "content": content}
            )
        output += [
            {"type": "function_call", "call_id": f"c{turn}-{n}", "name": name, "arguments": json.dumps(arguments)}
            for n, (name, arguments) in enumerate(said.calls)
        ]
        status, _, reason = (said.finish or "completed").partition(":")
        usage = {
            "input_tokens": SENT,
            "output_tokens": WRITTEN,
            "total_tokens": SENT + WRITTEN,
            "input_tokens_details": {"cached_tokens": CACHED, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": REASONING},
        }
        reply = {
            "id": "r",
            "object": "response",
            "created_at": 1,
            "model": "served",
            "status": status,
            "output": output,
            "usage": usage,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }
        if reason:
            reply |= (
                {"error": {"code": reason, "message": "No."}}
                if status == "failed"
                else {"incomplete_details": {"reason": reason}}
            )
        Response.model_validate(reply)
        return reply

    def stream(self, reply):
        from openai.types.responses import ResponseStreamEvent

        last = reply["status"] if reply["status"] in ("completed", "failed", "incomplete") else "in_progress"
        events = [
            {"type": "response.created", "response": reply | {"status": "in_progress", "output": [], "usage": None}},
            *(
                {"type": "response.output_item.done", "output_index": n, "item": item}
                for n, item in enumerate(reply["output"])
            ),
            {"type": f"response.{last}", "response": reply},
        ]
        events = [event | {"sequence_number": number} for number, event in enumerate(events)]
        _adapter(list[ResponseStreamEvent]).validate_python(events)
        return _sse(events, named=True)


class MessagesWire:
    def check(self, body):
        from anthropic.types import message_create_params as params

        # The SDK no longer declares a temperature, which its older models still take.
        body = {name: value for name, value in body.items() if name not in ("temperature", "anthropic_version")}
        _require(params.MessageCreateParamsNonStreaming, {"model": "in the path"} | body | {"stream": False})
        messages = body["messages"]
        assert [each["role"] for each in messages] == ["user", *["assistant", "user"] * (len(messages) // 2)]
        blocks = [block for each in messages for block in each["content"]]
        thoughts = [(block["thinking"], block["signature"]) for block in blocks if block["type"] == "thinking"]
        assert thoughts == [(THOUGHT, signature(turn)) for turn in range(len(thoughts))]
        asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
        assert asked == [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]

    def turn(self, body):
        return sum(block["type"] == "thinking" for each in body["messages"] for block in each["content"])

    def as_chat(self, body):
        blocks = [block for each in body["messages"] if each["role"] == "user" for block in each["content"]]
        return [
            {"role": "user", "content": each["text"]}
            if "text" in each
            else {"role": "tool", "content": each["content"]}
            for each in blocks
        ]

    def reply(self, said, turn):
        from anthropic.types import Message

        content = [{"type": "thinking", "thinking": THOUGHT, "signature": signature(turn)}]
        content += [{"type": "text", "text": said.text}] * bool(said.text)
        content += [
            {"type": "tool_use", "id": f"c{turn}-{n}", "name": name, "input": arguments}
            for n, (name, arguments) in enumerate(said.calls)
        ]
        usage = {
            "input_tokens": SENT - CACHED,
            "cache_read_input_tokens": CACHED,
            "cache_creation_input_tokens": 0,
            "output_tokens": WRITTEN,
            "output_tokens_details": {"thinking_tokens": REASONING},
        }
        stop = said.finish or ("tool_use" if said.calls else "end_turn")
        reply = {
            "id": "r",
            "type": "message",
            "role": "assistant",
            "model": "served",
            "content": content,
            "stop_reason": stop,
            "usage": usage,
        }
        Message.model_validate(reply)
        return reply

    def events(self, reply):
        from anthropic.types import RawMessageStreamEvent

        written = {name: value for name, value in reply["usage"].items() if name.startswith("output")}
        usage = {name: value for name, value in reply["usage"].items() if name not in written} | {"output_tokens": 1}
        events = [{"type": "message_start", "message": reply | {"content": [], "stop_reason": None, "usage": usage}}]
        for index, block in enumerate(reply["content"]):
            if block["type"] == "tool_use":
                start = block | {"input": {}}
                deltas = [
                    {"type": "input_json_delta", "partial_json": half} for half in _halves(json.dumps(block["input"]))
                ]
            else:
                names = [name for name in ("text", "thinking", "signature") if name in block]
                start = block | dict.fromkeys(names, "")
                deltas = [
                    {"type": f"{name}_delta", name: piece}
                    for name in names
                    for piece in ([block[name]] if name == "signature" else _halves(block[name]))
                ]
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        events += [
            {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": written},
            {"type": "message_stop"},
        ]
        _adapter(list[RawMessageStreamEvent]).validate_python(events)
        return events

    def stream(self, reply):
        return _sse([{"type": "ping"}, *self.events(reply)], named=True)


class BedrockWire(MessagesWire):
    def stream(self, reply):
        """In AWS's binary frames."""
        headers = b"".join(
            bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value
            for name, value in ((b":event-type", b"chunk"), (b":message-type", b"event"))
        )
        frames = b""
        for event in self.events(reply):
            payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
            prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
            frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
            frames += frame + struct.pack(">I", zlib.crc32(frame))
        return frames


class GeminiWire:
    def check(self, body):
        from google.genai import types

        assert body.keys() <= {"contents", "systemInstruction", "tools", "generationConfig"}
        types.GenerationConfig.model_validate(body.get("generationConfig", {}))
        _adapter(list[types.Tool]).validate_python(body.get("tools", []))
        contents = _adapter(list[types.Content]).validate_json(json.dumps(body["contents"]))
        assert [each.role for each in contents] == ["user", *["model", "user"] * (len(contents) // 2)]
        parts = [part for each in contents for part in each.parts]
        signed = [base64.b64encode(part.thought_signature).decode() for part in parts if part.thought_signature]
        assert signed == [signature(turn) for turn in range(len(signed))]
        asked = [part.function_call.name for part in parts if part.function_call]
        assert asked == [part.function_response.name for part in parts if part.function_response]

    def turn(self, body):
        return sum("thoughtSignature" in part for each in body["contents"] for part in each["parts"])

    def as_chat(self, body):
        parts = [part for each in body["contents"] if each["role"] == "user" for part in each["parts"]]
        return [
            {"role": "user", "content": part["text"]}
            if "text" in part
            else {"role": "tool", "content": part["functionResponse"]["response"]["output"]}
            for part in parts
        ]

    def reply(self, said, turn):
        from google.genai.types import GenerateContentResponse

        parts = [{"text": said.text}] * bool(said.text)
        parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in said.calls]
        parts = [
            {"text": THOUGHT, "thought": True},
            *parts[:-1],
            *(part | {"thoughtSignature": signature(turn)} for part in parts[-1:]),
        ]
        usage = {
            "promptTokenCount": SENT,
            "cachedContentTokenCount": CACHED,
            "candidatesTokenCount": WRITTEN - REASONING,
            "thoughtsTokenCount": REASONING,
            "totalTokenCount": SENT + WRITTEN,
        }
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": said.finish or "STOP"}
        reply = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "served"}
        GenerateContentResponse.model_validate_json(json.dumps(reply))
        return reply

    def stream(self, reply):
        thought, *rest = reply["candidates"][0]["content"]["parts"]
        pieces = [*(thought | {"text": half} for half in _halves(THOUGHT)), *rest]
        chunks = [
            {
                "candidates": [{"content": {"role": "model", "parts": [piece]}}],
                "usageMetadata": {"promptTokenCount": SENT},
            }
            for piece in pieces
        ]
        end = reply["candidates"][0] | {"content": {"role": "model", "parts": [{"text": ""}]}}
        return _sse([*chunks, reply | {"candidates": [end]}], named=False)


ROUTES = {
    "chat": ChatWire(),
    "responses": ResponsesWire(),
    "openai": ResponsesWire(),
    "azure": ResponsesWire(),
    "anthropic": MessagesWire(),
    "bedrock": BedrockWire(),
    "vertex": MessagesWire(),
    "gemini": GeminiWire(),
}
"""The first two are the lean client's, and the others the prefixes that go through an SDK."""
KEY = "test-key-of-no-account"


def is_streamed(request):
    return bool(request.body.get("stream")) or "stream" in request.path


def streamed(content):
    return Raw(200, content, {"Content-Type": "text/event-stream"})


def speaking(route, model=careful):
    """What a server answers with. `model` may also give a Raw."""
    wire = ROUTES[route]

    def answer(request):
        wire.check(request.body)
        said = model(replace(request, body=request.body | {"messages": wire.as_chat(request.body)}))
        if not isinstance(said, Said):
            return said
        reply = wire.reply(said, wire.turn(request.body))
        return streamed(wire.stream(reply)) if is_streamed(request) else reply

    return answer


@contextmanager
def hosted(route, answer, monkeypatch, name="m"):
    """Gives the server, with the settings that reach it as `server.settings` and as `server.flags`."""
    with serving(answer) as server:
        root = server.url.removesuffix("/v1")
        server.settings = {"model": f"{route}/{name}"}
        if route in ("chat", "responses"):
            server.settings = {"model": name, "base_url": server.url, "api": route}
        else:
            monkeypatch.setenv(PROVIDERS[route].key_variables[0], KEY)
            own = f"{root}/v1beta/openai" if route == "gemini" else server.url
            monkeypatch.setitem(PROVIDERS, route, PROVIDERS[route]._replace(base_url=own))
        clouds = {
            "AZURE_OPENAI_ENDPOINT": root,
            "ANTHROPIC_BEDROCK_BASE_URL": root,
            "ANTHROPIC_VERTEX_BASE_URL": server.url,
            "AWS_REGION": "us-east-1",
            "CLOUD_ML_REGION": "global",
            "ANTHROPIC_VERTEX_PROJECT_ID": "project",
        }
        for variable, value in clouds.items():
            monkeypatch.setenv(variable, value)
        server.flags = [
            word for name, value in server.settings.items() for word in ("--" + name.replace("_", "-"), value)
        ]
        yield server
