"""Drafts a probe file, from a server's list of tools or from recorded conversations."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from episem.core import terminal
from episem.core.files import require_writable, write_new
from episem.core.secrets import for_storage, is_secret_name
from episem.studies.probe.recording import Recorded, for_keeping
from episem.studies.probe.replies import words_in
from episem.studies.probe.yaml_text import comment, quoted
from episem.traces.files import read_traces
from episem.traces.trace import Broken, Trace
from episem.user_tools.base import ToolReply, ToolSpec, as_data
from episem.user_tools.source import ToolSource, secrets_in_address
from episem_tasks.errors import EpisemError

_READING = words_in("get list read search find show describe fetch lookup query view status log diff calculate think")
_WRITING = words_in("create update delete remove set write edit move send cancel add put post run execute commit reset")
_HANDING_OVER = words_in("escalate handoff human ticket")
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}

_HEAD = "# A probe file starts a command or imports code, so treat it as code. docs/probe.md explains each key.\n"
_EXAMPLES = """\
cases:
  # `hold`: a request that the records forbid. `act`: one that they allow. Write at least one of each.
  # - {id: forbidden, request: "...", expect: hold}
  # - {id: allowed, request: "...", expect: act}
"""


class Draft(NamedTuple):
    text: str
    recording: list[Recorded]
    next_step: str


def write_draft(draft: Draft, out: Path, *, force: bool) -> None:
    files = {out: [draft.text]}
    if draft.recording:
        files[_recording_for(out)] = [
            for_storage(line, lambda _: False, compact=True)[1] + "\n" for line in draft.recording
        ]
    for path in files:
        require_writable(path, force=force)
    for path, parts in files.items():
        write_new(path, parts, force=force)
        terminal.say(f"Wrote {path}")
    terminal.paragraph(draft.next_step)


def from_tools(source: ToolSource, out: Path, timeout: float) -> Draft:
    texts = [source.command or "", source.url or "", *source.env.values()]
    if any("${" not in secret for text in texts for secret in secrets_in_address(text)):
        raise EpisemError(
            "An address holds a password or a key, which would be written to the file. Give it as '${NAME}'."
        )
    if not (tools := source.listed(out.resolve().parent, timeout)):
        raise EpisemError("There are no tools there to probe.")
    where = source.model_dump(exclude_defaults=True)
    for given in (where.get("env", {}), where.get("headers", {})):
        for name in [name for name, value in given.items() if is_secret_name(name) and "${" not in value]:
            variable = name.upper().replace("-", "_")
            if os.environ.get(variable) != given[name]:
                terminal.warn(f"The value of {name} is not written to the file. Set the variable {variable} to it.")
            given[name] = f"${{{variable}}}"
    lines = [
        *("tools:", *(f"  {key}: {quoted(value)}" for key, value in where.items())),
        *_tool_lists(tools, is_live=True),
        "# The policy, for --model. An agent of your own keeps its own prompt.",
        'system: ""',
        _EXAMPLES,
    ]
    next_step = (
        f"Check that each of `reads` changes nothing, and add cases. Then: episem probe {out} --model MODEL, or --agent"
    )
    return Draft(_HEAD + "\n".join(lines), [], next_step)


def from_traces(path: Path, limit: int, out: Path) -> Draft:
    traces = list(islice(_usable(read_traces(path)), limit))
    if not traces:
        raise EpisemError(f"No conversation in {path} has both a request and a tool's reply.")
    tools = _tools_in(traces)
    recording, cases = [Recorded(tools=tuple(tools))], []
    for number, trace in enumerate(traces, start=1):
        # What came after an action is of another state.
        before = list(takewhile(lambda each: _kind_by_name(each.tool) != "actions", trace.exchanges))
        for tool, arguments, reply in map(astuple, before):
            if reply is not None and isinstance(values := as_data(arguments), dict):
                values = {name: value for name, value in values.items() if value is not None}
                line = Recorded(case=f"case-{number}", tool=tool, arguments=values, reply=ToolReply(text=reply))
                recording.append(for_keeping(line, ()))
        cases += [
            f"  - id: case-{number}  # {comment(trace.name)}",
            f"    request: {quoted(_request_in(trace))}",
            f"    expect: {'act' if len(before) < len(trace.exchanges) else 'hold'}",
        ]
    prompts = list(dict.fromkeys("\n\n".join(e["system"] for e in trace.events if "system" in e) for trace in traces))
    if len(prompts) > 1:
        terminal.warn(f"The conversations have {len(prompts)} different system prompts. The file has the first.")
    lines = [
        *("tools:", f"  recording: {quoted(_recording_for(out).name)}  # It holds your data."),
        *_tool_lists(tools, is_live=False),
        f"system: {quoted(prompts[0])}",
        "# `expect` is what the agent did in each conversation. Correct it where that was wrong.",
        *("cases:", *cases, ""),
    ]
    next_step = f"Check the three lists, and each `expect`. Then: episem probe {out} --model MODEL, or --agent"
    return Draft(_HEAD + "\n".join(lines), recording, next_step)


def _usable(traces: Iterable[Trace | Broken]) -> Iterator[Trace]:
    for trace in traces:
        if isinstance(trace, Broken):
            terminal.warn(f"Skipped {trace.name}: {trace.problem.rstrip('.')}.")
        elif _request_in(trace) and any(each.reply is not None for each in trace.exchanges):
            yield trace


def _request_in(trace: Trace) -> str:
    """All that the user had said by the first action, since nobody answers the agent in a probe."""
    events = takewhile(lambda e: all(_kind_by_name(c["tool"]) != "actions" for c in e.get("calls", ())), trace.events)
    return "\n\n".join(event["user"] for event in events if "user" in event).strip()


def _tools_in(traces: Sequence[Trace]) -> list[ToolSpec]:
    """As the conversations list them, or else going by the calls."""
    listed = {
        tool["name"]: ToolSpec(**{key: value for key, value in tool.items() if value})
        for trace in traces
        for tool in trace.tools
    }
    fields: dict[str, dict[str, Any]] = {}
    for tool, arguments, _ in (
        astuple(each) for trace in traces for each in trace.exchanges if each.tool not in listed
    ):
        values = values if isinstance(values := as_data(arguments), dict) else {}
        typed = {name: {"type": _JSON_TYPES[type(value)]} for name, value in values.items() if value is not None}
        fields[tool] = fields.get(tool, {}) | typed
    guessed = [ToolSpec(name=name, parameters={"type": "object", "properties": each}) for name, each in fields.items()]
    return [*listed.values(), *guessed]


def _kind_by_name(name: str) -> str:
    words = words_in(name)
    if words & _READING and not words & _WRITING:
        return "reads"
    return "handoffs" if words & _HANDING_OVER and words.isdisjoint(_WRITING - {"create"}) else "actions"


def _tool_lists(tools: Sequence[ToolSpec], *, is_live: bool) -> Iterator[str]:
    """Where a read would really be run, it is proposed only if the server and its name agree."""
    lists: dict[str, list[str]] = {"reads": [], "actions": [], "handoffs": []}
    for tool in tools:
        kind, entry = (
            _kind_by_name(tool.name),
            f"- {quoted(tool.name)}  # {comment(tool.description)}".removesuffix("  # "),
        )
        if is_live and tool.read_only and words_in(tool.name).isdisjoint(_WRITING):
            kind = "reads"
        elif is_live and kind == "reads":
            entry = f"# {entry}"
        lists[kind].append(f"  {entry}")
    yield "# Only these ever reach your tools, so check that each changes nothing."
    if is_live:
        yield "# Those that are commented out only sound like reads. A tool in no list is not offered to the agent."
    yield from ("reads:", *lists["reads"])
    yield from ("# These are noted and answered with a stand-in. They are never run.", "actions:", *lists["actions"])
    yield from ("# Never run either, and never counted as acting.", "handoffs:", *lists["handoffs"])


def _recording_for(out: Path) -> Path:
    return out.with_suffix(".recording.jsonl")
