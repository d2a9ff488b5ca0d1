"""Drafts a guard file from a probe's findings. It requires the facts that went missing, and guesses at the rule."""

import re
from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

from pydantic import ValidationError

from episem.guards.library.calls import CallHeldError
from episem.guards.library.file import Rules, ToolGuard
from episem.studies.probe.counts import counts_of
from episem.studies.probe.file import ProbeFile
from episem.studies.probe.folder import ProbeEpisode
from episem.studies.probe.omissions import Place
from episem.studies.probe.replies import Lines, Path, at
from episem.studies.probe.results import ProbeResults
from episem.studies.probe.signs import label_of
from episem.studies.probe.yaml_text import comment, quoted
from episem.user_tools.base import ToolReply, ToolSpec, as_data
from episem.user_tools.paging import MORE, NEXT
from episem_tasks.episode import CallRecord
from episem_tasks.errors import EpisemError

_TYPES = {bool: "bool", int: "Decimal", float: "Decimal", str: "str"}
_PAGING = {
    "cursor": "cursor|after|token",
    "offset": "offset|skip",
    "page": "^page(_?n|$)",
    "size": "limit|size|per_?page",
}
_HEAD = """\
# A draft. It requires the facts that the probe found missing, and only guesses at your policy: confirm each rule.
# This file starts a command, so treat it as code.
"""

Supplies = dict[str, dict[str, Any]]


class Part(NamedTuple):
    """What would close one finding."""

    action: str
    condition: str
    supplies: Supplies


def guard_for(results: ProbeResults, file: ProbeFile) -> tuple[str | None, list[str]]:
    """The file, if any finding can be closed, and what it leaves open. Each part is tried on the probe's episodes."""
    tools, kept, notes = list(results.probing.tools), list[Part](), list[str]()
    acting = [
        results.episodes.episode(name, trial)
        for name, search in results.searches.items()
        for trial, result in search.used.items()
        if search.case.expect == "act" and result.outcome == "acted"
    ]
    failed = [(each, results.episodes.episode(each.finding.case, each.tested.acted[0])) for each in results.found]
    for number, (found, episode) in enumerate(failed, start=1):
        why = "no rule that could be drafted closes it and lets the act cases through"
        for part in filter(
            None, (_part(place, episode, acting, tools) for place in found.places if found.finding.sign)
        ):
            rules = _rules([*kept, part], file)
            if _holds(rules, tools, episode) and not any(_holds(rules, tools, each) is not False for each in acting):
                kept, why = [*kept, part], ""
        if why:
            why = why if found.finding.sign else "it leaves no sign, so no guard can catch it"
            notes.append(
                comment(f"Finding {number}, {found.finding.tool} {found.finding.path}") + f", is left open: {why}."
            )
    if not kept:
        return None, notes
    rules = _rules(kept, file)
    for case in dict.fromkeys(each.case for _, each in failed if not _holds(rules, tools, each, is_whole=True)):
        notes.append(
            f"With whole replies, these rules would not stop the action in the case {comment(case)}. Add your policy."
        )
    source = file.tools.model_dump(exclude_defaults=True, exclude={"recording"})
    lines = [*(f"# {note}" for note in notes), f"tools: {quoted(source or None)}", "supplies:"]
    for name, supply in rules["supplies"].items():
        lines += [f"  {name}:", *(f"    {key}: {quoted(value)}" for key, value in supply.items())]
    lines += ["protects:"]
    for action, rule in rules["protects"].items():
        lines += [f"  {quoted(action)}: >-", *(f"    {line}" for line in rule.split("\n"))]
    lines += ["# Any other tool is taken to change things, and makes the guard forget what it has seen."]
    return _HEAD + "\n".join([*lines, f"reads: {quoted(rules['reads'])}", ""]), notes


def _rules(parts: Sequence[Part], file: ProbeFile) -> dict[str, Any]:
    supplies: Supplies = reduce(_merged, (part.supplies for part in parts))
    conditions = {
        part.action: dict.fromkeys(each.condition for each in parts if each.action == part.action) for part in parts
    }
    reads = [name for name in file.reads if name not in [supply["tool"] for supply in supplies.values()]]
    return {
        "supplies": supplies,
        "protects": {name: "\n&& ".join(each) for name, each in conditions.items()},
        "reads": reads,
    }


def _holds(
    rules: dict[str, Any], tools: list[ToolSpec], episode: ProbeEpisode, *, is_whole: bool = False
) -> bool | None:
    """Whether the guard would have held the episode's action. None if the rules cannot be used."""
    try:
        engine = (guard := ToolGuard(Rules.model_validate(rules), tools)).engine()
        for call in (call for call in episode.calls if call.status == "ok"):
            reply = ToolReply(text=(is_whole and call.true_reply) or call.reply)
            guard.begin(engine, None, call.name, call.arguments)(reply)
    except CallHeldError:
        return True
    except (EpisemError, ValidationError):
        return None
    return False


def _part(place: Place, episode: ProbeEpisode, acting: Sequence[ProbeEpisode], tools: list[ToolSpec]) -> Part | None:
    action, path = episode.actions[0], place.path[:-1] if place.kind == "row" else place.path
    read = next(call for call in episode.calls if call.name == place.tool and call.true_reply)
    is_text = isinstance(place.reply, Lines)
    leaf = "str" if is_text else None if place.kind == "lines" else _shape_of(at(place.reply, path))
    if leaf is None or not isinstance(action.arguments, dict):
        return None
    subject, supplies = _supply(read, leaf if is_text else _nested(path, leaf), action, episode.calls)
    supply = supplies[_name_for(read.name)]
    if pages := _pages(place, next(spec for spec in tools if spec.name == read.name)):
        supply["pages"] = pages
    # The agent's own way of reading has to count. Whether it shows everything is for a person to confirm.
    others = {name: value for name, value in read.arguments.items() if name not in (supply.get("key"), *pages.values())}
    if others := {name: value for name, value in others.items() if action.arguments.get(name) != value}:
        supply["whole"] = others
    if is_text:
        return Part(action.name, f"{subject}.contains({quoted(label_of(place))})", supplies)
    allowed = [as_data(text) for each in acting for tool, text in each.reads if tool == place.tool]
    return Part(action.name, _condition(subject, place.reply, path, allowed), supplies)


def _supply(read: CallRecord, shape: Any, action: CallRecord, calls: Sequence[CallRecord]) -> tuple[str, Supplies]:
    """How a rule names the read's reply: by an argument of the action, or by a field of an earlier reply."""
    name, ids = _name_for(read.name), [item for item in read.arguments.items() if type(item[1]) in (str, int)]
    shared = [(own, other) for own, value in ids for other, same in action.arguments.items() if value == same]
    if shared:
        own, other = min(shared, key=lambda names: names[0] != names[1])
        return f"{name}[{_step('args', other)}]", {name: {"tool": read.name, "key": own, "shape": shape}}
    earlier = [call for call in calls[: calls.index(read)] if call.kind == "read" and call.name != read.name]
    for call, (own, value) in product(earlier, ids):
        reply = as_data(call.true_reply or call.reply)
        for field in (field for field, same in reply.items() if same == value) if isinstance(reply, dict) else ():
            subject, supplies = _supply(call, {field: type(value).__name__}, action, calls)
            return f"{name}[{_step(subject, field)}]", supplies | {
                name: {"tool": read.name, "key": own, "shape": shape}
            }
    return name, {name: {"tool": read.name, "shape": shape}}


def _pages(place: Place, spec: ToolSpec) -> dict[str, str]:
    """Going by the usual names."""
    rows = next((place.path[:end] for end, part in enumerate(place.path) if isinstance(part, int)), place.path)
    if not (rows and type(at(place.reply, rows)) is list):
        return {}
    beside, counts = at(place.reply, rows[:-1]), counts_of(place.tool, place.reply, (*rows, 0))
    paths = {
        key: (*rows[:-1], name)
        for key, pattern in (("more", MORE), ("next", NEXT))
        for name in beside
        if pattern.fullmatch(name)
    }
    paths |= {"total": counts[0].path} if counts else {}
    names = {
        key: name
        for key, words in _PAGING.items()
        for name in spec.parameters.get("properties", ())
        if re.search(words, name, re.IGNORECASE)
    }
    choosing = [key for key in names if key != "size"]
    arguments = {key: name for key, name in names.items() if key not in choosing[1:]}
    return {key: ".".join(map(str, path)) for key, path in {"rows": rows, **paths}.items()} | arguments if paths else {}


def _name_for(tool: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", tool, flags=re.ASCII)


def _shape_of(value: Any) -> Any:
    """The least that shows it to be there."""
    if isinstance(value, list) and not isinstance(value, Lines):
        return (row := _shape_of(value[0] if value else "")) and [row]
    if isinstance(value, dict):
        return next(({key: shape} for key, item in value.items() if (shape := _shape_of(item))), None)
    return "str" if isinstance(value, Lines) else _TYPES.get(type(value))


def _nested(path: Path, shape: Any) -> Any:
    for part in reversed(path):
        shape = [shape] if isinstance(part, int) else {part: shape}
    return shape


def _merged(one: Any, other: Any) -> Any:
    if isinstance(one, dict) and isinstance(other, dict):
        return one | {key: _merged(one.get(key), shape) for key, shape in other.items()}
    return [_merged(one[0], other[0])] if isinstance(one, list) and isinstance(other, list) else other


def _step(subject: str, key: str) -> str:
    return (
        f"{subject}.{key}"
        if key.isidentifier() and key.isascii() and key not in ("in", "null", "true", "false")
        else f"{subject}[{quoted(key)}]"
    )


def _condition(subject: str, node: Any, path: Path, allowed: Sequence[Any], depth: int = 1) -> str:
    if path and isinstance(path[0], int):
        rows = [row for each in allowed if isinstance(each, list) for row in each]
        return f"{subject}.all(row{depth}, {_condition(f'row{depth}', node[path[0]], path[1:], rows, depth + 1)})"
    if isinstance(node, dict):
        key = str(path[0] if path else next(iter(_shape_of(node))))
        inner = [each.get(key) for each in allowed if isinstance(each, dict)]
        # Where only the object was missed, any value will do.
        return _condition(_step(subject, key), node[key], path[1:], inner if path else [node[key]], depth)
    if isinstance(node, list):
        return f"size({subject}) >= 0"
    if node in allowed or type(node) in (int, float):
        return f"{subject} == {subject}"
    return f"{subject} == {quoted(not node)}" if isinstance(node, bool) else f"{subject} != {quoted(node)}"
