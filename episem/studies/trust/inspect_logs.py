"""Inspect's logs, each sample as a trace. A `.eval` file needs Inspect itself, and a `.json` one does not."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from episem.core import extras
from episem.store.manifest import KEY_IN_INSPECT
from episem.studies.trust.traces import Broken, Trace, read_trace
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, shorten

_ATTACHMENT = re.compile(r"attachment://(\w+)")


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
    return read_trace(name, {"messages": messages, "model": model}, task=f"sample {sample.get('id')}")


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
