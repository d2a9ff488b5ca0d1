"""Reads the calls that a model wrote into its text, for the runner and the environments alike."""

import json
import re
from itertools import islice

from episem_tasks import jsontext
from episem_worlds.repairs import CallReader
from episem_worlds.session import Attempt

THINKING = re.compile(r"^.*</think>|<think>.*$", re.DOTALL)

_TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|(?=<tool_call>)|$)", re.DOTALL)
_UNTAGGED = re.compile(r"^[ \t]*(\{)", re.MULTILINE)
_UNTAGGED_TRIES = 8
_FENCE = re.compile(r"^```\w*|```$")


def calls_in_text(reader: CallReader, text: str, repairs: list[str]) -> list[Attempt]:
    # Whatever follows a reply that the model made up itself rests on that invention.
    said = THINKING.sub("", text).partition("<tool_response>")[0].strip()
    if blocks := _TAGGED.findall(said):
        calls = [_call(reader, block, repairs) or Attempt("", block) for block in blocks]
        return reader.bounded(calls, lambda call: call.name, repairs)
    # For some models the tags are special tokens, which the server strips. The model then often writes
    # on, inventing replies, so only the first call stands.
    for start in islice(_UNTAGGED.finditer(said), _UNTAGGED_TRIES):
        if call := _call(reader, _leading_json(said[start.start(1) :]), repairs):
            repairs.append("call without tags")
            return [call]
    return []


def _call(reader: CallReader, block: str, repairs: list[str]) -> Attempt | None:
    try:
        value = jsontext.parse(_FENCE.sub("", block.strip()))
    except ValueError:
        return None
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return None
    if "arguments" not in value and "parameters" in value:
        repairs.append("arguments sent as parameters")
        value["arguments"] = value["parameters"]
    if "arguments" not in value:
        return None
    name = reader.name(value["name"], repairs)
    # An object is the form asked for here, so it must not count as a repair.
    sent = value["arguments"]
    return Attempt(name, reader.arguments(name, json.dumps(sent) if isinstance(sent, dict) else sent, repairs))


def _leading_json(text: str) -> str:
    try:
        return text[: json.JSONDecoder().raw_decode(text)[1]]
    except (ValueError, RecursionError):
        return ""
