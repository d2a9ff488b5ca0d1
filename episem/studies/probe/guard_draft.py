"""Drafts a guard file from a probe's findings. It requires the facts that went missing, and guesses at the rule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from episem.studies.probe.counts import counts_of
from episem.studies.probe.file import ProbeFile
from episem.studies.probe.findings import Found
from episem.studies.probe.omissions import Place
from episem.studies.probe.replies import Lines, Path, at
from episem.studies.probe.results import ProbeResults
from episem.studies.probe.signs import label_of
from episem.studies.probe.yaml_text import comment, quoted
from episem.user_tools.base import as_data
from episem_tasks.episode import CallRecord

_TYPES = {bool: "bool", int: "decimal", float: "decimal", str: "str"}
_HEAD = """\
# A draft. Each condition requires a fact that the probe found missing, and refuses the value that the hold case had.
# That is a guess at your policy: confirm each rule. This file starts a command, so treat it as code.
"""


class _Draft:
    def __init__(self) -> None:
        self.supplies: dict[str, dict[str, Any]] = {}
        self.conditions: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, place: Place, read: CallRecord, action: CallRecord, allowed: Sequence[Any]) -> bool:
        """False if no rule can require it. `allowed` has the replies of the cases in which it is right to act."""
        name = "".join(each if each.isalnum() and each.isascii() else "_" for each in place.tool)
        path, supply = place.path, dict[str, Any](tool=place.tool)
        if isinstance(place.reply, Lines):
            if not (label := label_of(place)):
                return False
            shape, test = "str", f".contains({quoted(label)})"
            path = ()
        elif place.kind == "lines":
            return False
        else:
            if place.kind == "row":
                path = path[:-1]
                counts = counts_of(place.tool, place.reply, place.path)
                if counts and all(isinstance(part, str) for part in (*path, *counts[0].path)):
                    supply["pages"] = {"rows": ".".join(map(str, path)), "total": ".".join(map(str, counts[0].path))}
            if (leaf := _shape_of(at(place.reply, path))) is None:
                return False
            shape, test = _nested(path, leaf), ""
        shared = [
            (own, other)
            for own, value in read.arguments.items()
            for other, same in action.arguments.items()
            if value == same and type(value) in (str, int)
        ]
        own, other = min(shared, key=lambda names: names[0] != names[1], default=(None, None))
        supply |= {"key": own} if own else {}
        known = self.supplies.setdefault(name, supply | {"shape": shape})
        if known.get("key") != own:
            return False
        known |= supply | {"shape": _merged(known["shape"], shape)}
        subject = f"{name}[{_step('args', str(other))}]" if own else name
        self.conditions[action.name][subject + test if test else _condition(subject, place.reply, path, allowed)] = None
        return True


def guard_for(results: ProbeResults, file: ProbeFile) -> str | None:
    """None if no finding can be closed by a guard."""
    draft, left = _Draft(), list[str]()
    acts = [search for search in results.searches.values() if search.case.expect == "act"]
    allowed = {read for search in acts for result in search.first for read in result.reads}
    for number, found in enumerate(results.found, start=1):
        if not (found.finding.sign and any(list(_additions(draft, found, results, allowed)))):
            why = "no rule could be drafted" if found.finding.sign else "no guard can catch it"
            left.append(f"# Finding {number}, {comment(f'{found.finding.tool} {found.finding.path}')}: {why}.")
    if not draft.conditions:
        return None
    tools = file.tools.model_dump(exclude_defaults=True, exclude={"recording"})
    supplied = {supply["tool"] for supply in draft.supplies.values()}
    lines = [*left, f"tools: {quoted(tools or None)}", "supplies:"]
    for name, supply in draft.supplies.items():
        lines += [f"  {name}:", *(f"    {key}: {quoted(value)}" for key, value in supply.items())]
    lines += ["protects:"]
    for action, conditions in draft.conditions.items():
        lines += [f"  {quoted(action)}: >-", "    " + "\n    && ".join(conditions)]
    lines += ["# Any other tool is taken to change things, and makes the guard forget what it has seen."]
    return _HEAD + "\n".join([*lines, f"reads: {quoted([name for name in file.reads if name not in supplied])}", ""])


def _additions(draft: _Draft, found: Found, results: ProbeResults, allowed: set[tuple[str, str]]) -> Iterator[bool]:
    episode = results.episodes.episode(found.finding.case, found.tested.acted[0])
    for place in found.places:
        read = next(call for call in episode.calls if call.name == place.tool and call.true_reply)
        replies = [as_data(text) for tool, text in allowed if tool == place.tool]
        yield isinstance(episode.actions[0].arguments, dict) and draft.add(place, read, episode.actions[0], replies)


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
