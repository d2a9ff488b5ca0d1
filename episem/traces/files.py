"""Finds the traces in a file: JSON, JSON Lines, or an Inspect log."""

import json
import re
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from episem.core import extras
from episem.store.manifest import KEY_IN_INSPECT
from episem.traces.formats import INSPECT, is_responses_item, read_record
from episem.traces.spans import read_spans, spans_in
from episem.traces.trace import Broken, Trace
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, shorten

MAX_FILE_BYTES = 256 * 2**20
MAX_BROKEN_VALUES = 1000
MAX_TRACES = 100_000

_ZIP = b"PK\x03\x04"
_CONTENT = re.compile(r"[^\s\ufeff]")
_NEXT_RECORD = re.compile(r"\n(?=\ufeff?[\[{])")
_decode = json.JSONDecoder().raw_decode
_ATTACHMENT = re.compile(r"attachment://(\w+)")


def read_traces(path: Path) -> Iterator[Trace | Broken]:
    if _is_zip(path):
        yield from read_eval_file(path, MAX_FILE_BYTES)
        return
    text = jsontext.read_text(path, "trace file", MAX_FILE_BYTES)
    values = list(islice(_values(text), MAX_TRACES + 1))
    if max(len(values), *(len(value) for _, value in values if isinstance(value, list)), 0) > MAX_TRACES:
        raise EpisemError(f"{path} holds over {MAX_TRACES:,} traces or messages, which is the limit. Split it.")
    if not values:
        raise EpisemError(f"{path} is empty. Give a file of recorded conversations.")
    if len(values) > 1 and all(_is_message(value) or isinstance(value, Broken) for _, value in values):
        # One message a line. With a line lost, what is left is not the trace.
        lost = next((value for _, value in values if isinstance(value, Broken)), None)
        if any(_is_message(value) for _, value in values):
            yield lost or _checked("trace 1", [value for _, value in values])
            return
    try:
        spans = [spans_in(value) for _, value in values]
    except RecursionError:
        raise EpisemError(f"A span in {path} is {jsontext.too_deep()}.") from None
    if has_spans := any(spans):
        # A trace's spans are spread over the file, so a lost line might belong to any trace.
        lost = next((value for _, value in values if isinstance(value, Broken)), None)
        yield from [lost] if lost else read_spans(list(chain.from_iterable(spans)))
    for (line, value), own_spans in zip(values, spans, strict=True):
        if not own_spans and not (has_spans and isinstance(value, Broken)):
            yield from _traces_in(value, f"line {line}" if len(values) > 1 else "")


def _is_zip(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.is_file() and file.read(len(_ZIP)) == _ZIP
    except OSError as error:
        raise EpisemError(f"Cannot read the trace file {path}: {error.strerror}. Check the path.") from None


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value with its line. After a broken one, reading goes on at the next line that opens a value."""
    position, line, counted, broken = 0, 1, 0, 0
    while found := _CONTENT.search(text, position):
        start = found.start()
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, position = _decode(text, start)
        except (ValueError, RecursionError) as error:
            value = Broken(f"line {line}", _problem(error))
            if (broken := broken + 1) > MAX_BROKEN_VALUES:
                raise EpisemError(f"Over {MAX_BROKEN_VALUES:,} lines of the trace file are not JSON.") from None
            following = _NEXT_RECORD.search(text, start)
            position = following.end() if following else len(text)
        yield line, value


def _problem(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON ({error.msg}: line {error.lineno}, column {error.colno})"
    return f"it is {jsontext.too_deep()}" if isinstance(error, RecursionError) else "it holds a number that is too long"


def _traces_in(value: Any, place: str) -> Iterator[Trace | Broken]:
    if isinstance(value, Broken):
        yield value
    elif is_inspect_log(value):
        yield from read_inspect_json(value)
    elif isinstance(value, list) and value and not any(map(_is_message, value)):
        for number, record in enumerate(value, start=1):
            yield _checked(f"{place}, trace {number}".removeprefix(", "), record)
    else:
        yield _checked(place or "trace 1", value)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or is_responses_item(value)) and "messages" not in value


def _checked(name: str, record: Any) -> Trace | Broken:
    try:
        jsontext.check_nesting(record)
    except ValueError as error:
        return Broken(name, f"it is {error}")
    return read_record(name, record)


def is_inspect_log(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("eval"), dict) and "messages" not in value


def read_inspect_json(log: dict[str, Any]) -> Iterator[Trace | Broken]:
    _refuse_our_own(log["eval"].get("metadata"))
    samples = log.get("samples")
    if not isinstance(samples, list) or not samples:
        raise _no_samples()
    for number, sample in enumerate(samples, start=1):
        if isinstance(sample, dict):
            yield _trace(sample, log["eval"].get("model"))
        else:
            yield Broken(f"sample {number}", "it is not an object")


def read_eval_file(path: Path, max_bytes: int) -> Iterator[Trace | Broken]:
    extras.require("inspect", "Reading a .eval log")
    from inspect_ai.log import read_eval_log, read_eval_log_sample, read_eval_log_sample_summaries

    # Inspect would take a relative name with a colon in it for an address.
    name = str(path.resolve())
    try:
        with zipfile.ZipFile(path) as archive:
            if max(entry.file_size for entry in archive.infolist()) > max_bytes:
                raise ValueError(f"a part of it unpacks to over the limit of {max_bytes:,} bytes")
        about = read_eval_log(name, header_only=True, format="eval").eval
        listed = read_eval_log_sample_summaries(name, format="eval")
    except Exception as error:  # Inspect names no errors of its own for a damaged log.
        raise EpisemError(f"{path} cannot be read as an Inspect log: {shorten(str(error), 200)}.") from None
    _refuse_our_own(about.metadata)
    if not listed:
        raise _no_samples()
    for each in sorted(listed, key=lambda each: (each.epoch, str(each.id).zfill(20))):
        try:
            sample = read_eval_log_sample(name, each.id, each.epoch, format="eval")
            data = sample.model_dump(mode="json", include={"id", "epoch", "messages", "attachments", "error"})
        except Exception as error:
            yield Broken(_name(each.id, each.epoch), f"Inspect cannot read it ({shorten(str(error), 200)})")
        else:
            yield _trace(data, about.model)


def _refuse_our_own(metadata: Any) -> None:
    if isinstance(metadata, dict) and KEY_IN_INSPECT in metadata:
        raise EpisemError(
            "A log of episem's own task needs no judge. Give it to `episem import`, then name that folder."
        )


def _no_samples() -> EpisemError:
    return EpisemError("The Inspect log holds no samples. Run the task again with samples logged.")


def _name(sample_id: Any, epoch: Any) -> str:
    return f"sample {shorten(str(sample_id))}, epoch {shorten(str(epoch))}"


def _trace(sample: dict[str, Any], model: Any) -> Trace | Broken:
    name, messages = _name(sample.get("id"), sample.get("epoch", 1)), sample.get("messages")
    if sample.get("error"):
        return Broken(name, "the sample ended in an error, so its trace is cut short")
    try:
        jsontext.check_nesting(messages)
    except ValueError as error:
        return Broken(name, f"it is {error}")
    if isinstance(messages, list):
        attachments = sample.get("attachments")
        messages = [
            _as_chat(each) for each in _resolved(messages, attachments if isinstance(attachments, dict) else {})
        ]
    return read_record(name, {"messages": messages, "model": model}, f"sample {sample.get('id')}", INSPECT)


def _resolved(value: Any, attachments: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    found = _ATTACHMENT.fullmatch(value) if isinstance(value, str) else None
    return attachments.get(found[1], value) if found else value


def _as_chat(message: Any) -> Any:
    if not isinstance(message, dict):
        return message
    chat = message | {"name": message.get("function")}
    if isinstance(error := message.get("error"), dict):
        chat["content"] = f"Error: {error.get('message')}"
    if isinstance(calls := message.get("tool_calls"), list):
        chat["tool_calls"] = [
            {"id": call.get("id"), "name": call.get("function"), "arguments": call.get("arguments")}
            if isinstance(call, dict)
            else call
            for call in calls
        ]
    return chat
