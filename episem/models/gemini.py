"""Gemini's API, in the names that its SDK uses. Every part goes back with its signature."""

import json
from collections.abc import Collection
from typing import Any

from episem.models.conversation import NO_READABLE_REPLY, Conversation, no_reply, require_a_whole_reply
from episem.models.failures import Kind, ServerError, require_no_failed_finish
from episem_tasks.episode import Response
from episem_worlds.session import Brief, Move


class Gemini(Conversation):
    path = "/models"

    def __init__(self, brief: Brief) -> None:
        super().__init__(brief)
        # The plain `parameters` field takes only a part of JSON Schema.
        declarations = [
            {"name": each["name"], "description": each["description"], "parameters_json_schema": each["parameters"]}
            for each in (tool["function"] for tool in brief.tools)
        ]
        opening = {
            "system_instruction": brief.system,
            "tools": declarations and [{"function_declarations": declarations}],
        }
        self._opening = {name: part for name, part in opening.items() if part}
        self._contents: list[dict[str, Any]] = [{"role": "user", "parts": [{"text": brief.request}]}]

    def body(self, dropped: Collection[str]) -> dict[str, Any]:
        return {"contents": list(self._contents), **self._opening}

    def take(self, payload: dict[str, Any]) -> Move:
        if blocked := payload.get("prompt_feedback", {}).get("block_reason"):
            raise ServerError(Kind.FILTERED, f"the prompt was blocked ({blocked})")
        if not payload.get("candidates"):
            raise no_reply(payload)
        candidate, repairs = payload["candidates"][0], list[str]()
        reason, parts = candidate.get("finish_reason"), candidate.get("content", {}).get("parts", [])
        require_no_failed_finish(reason or "")
        finish = require_a_whole_reply(
            payload, parts, [reason], has_calls=any("function_call" in each for each in parts)
        )
        kept = self._reader.bounded(parts, lambda part: part.get("function_call", {}).get("name"), repairs)
        echo = [self._read(part, repairs) for part in kept]
        text = "".join(part.get("text", "") for part in kept if not part.get("thought"))
        if self._awaiting or text.strip():
            self._contents.append({"role": "model", "parts": echo})
        return self._move(payload, kept, text, finish, repairs)

    def as_payload(self, response: Response) -> dict[str, Any]:
        return {"candidates": [{"content": {"parts": response.message}, "finish_reason": response.finish_reason}]}

    def hear(self, replies: list[str]) -> None:
        self.has_history = True
        if self._awaiting:
            calls = [part["function_call"] for part in self._contents[-1]["parts"] if "function_call" in part]
            parts: list[dict[str, Any]] = [
                {
                    "function_response": {key: call[key] for key in ("id", "name") if key in call}
                    | {"response": {"output": reply}}
                }
                for call, reply in zip(calls, replies, strict=True)
            ]
        else:
            if self._contents[-1]["role"] != "model":
                self._contents.append({"role": "model", "parts": [{"text": NO_READABLE_REPLY}]})
            parts = [{"text": "\n".join(replies)}]
        self._contents.append({"role": "user", "parts": parts})
        self._awaiting = []

    def _read(self, part: dict[str, Any], repairs: list[str]) -> dict[str, Any]:
        if (sent := part.get("function_call")) is None:
            return part
        # Calls are answered in order here, so a missing id needs no repair.
        call_id = sent.get("id") or f"{len(self._contents)}-{len(self._awaiting)}"
        call = self._reader.read(call_id, sent.get("name"), json.dumps(sent.get("args", {})), repairs)
        self._awaiting.append(call)
        return part | {"function_call": sent | {"name": call.name, "args": json.loads(call.arguments)}}
