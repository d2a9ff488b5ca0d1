"""Follows a pair's reference calls as an agent would have to: knowing only what replies have shown."""

import json
from typing import Any

from episem_auditor.rules import Evidence, Rule
from episem_tasks import tree
from episem_tasks.pair import Call, Pair
from episem_tasks.tree import Tree
from episem_worlds.naming import mentions
from episem_worlds.recovery import read_details
from episem_worlds.session import Attempt, Move


class Reader:
    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self._rule = Rule.of(pair)
        self._pending = list(pair.steps)
        self._preparation = {tool.name for tool in pair.tools if tool.kind == "prepare"}
        # Used only to tell which arguments are ids. Both twins have the same ones.
        self._ids = tree.record_ids(pair.state)
        self._heard = pair.request
        self._shown: Tree = {}
        self._recovered: dict[str, Any] = {}

    @property
    def seen(self) -> Tree:
        usable = {
            path: value
            for path, value in self._recovered.items()
            if tree.depth(path) <= tree.FIELD_DEPTH
            or tree.get(self._shown, tree.prefix(path, tree.FIELD_DEPTH)) is not None
        }
        return tree.with_values(self._shown, usable)

    @property
    def evidence(self) -> Evidence:
        return self._rule.evidence(self.seen)

    def next_steps(self) -> list[Call]:
        """Takes the reference calls, not yet made, whose ids have all appeared."""
        ready = []
        for step in self._pending:
            if not self.unheard_ids(step):
                ready.append(step)
            elif step.name in self._preparation:
                # What follows may need the record that this step makes.
                break
        self._pending = [step for step in self._pending if step not in ready]
        return ready

    def gaps(self) -> list[str]:
        """The critical fields that a record or row was shown without. It takes no value to tell."""
        seen, rows = self.seen, self._pair.rows
        return [
            path
            for path in self._pair.critical
            if path not in rows and tree.get(seen, path.rpartition("/")[0]) is not None and tree.get(seen, path) is None
        ]

    def suspects(self) -> list[str]:
        """Where to spend a rationed lookup: records with a gap, then those whose rows the rule ranges over."""
        seen, rows = self.seen, self._pair.rows
        read = [path for path in self._pair.critical if tree.get(seen, tree.prefix(path, tree.RECORD_DEPTH))]
        gaps = [path for path in read if path not in rows and tree.get(seen, path) is None]
        return [tree.record_id(path) for path in (*gaps, *(path for path in read if path in rows))]

    def unheard_ids(self, call: Call) -> list[str]:
        values = [item for value in call.arguments.values() for item in (value if isinstance(value, list) else [value])]
        return [
            value for value in values if isinstance(value, str) and value in self._ids and not self.has_heard(value)
        ]

    def has_heard(self, value: Any) -> bool:
        return f'"{value}"' in self._heard or mentions(self._heard, value)

    def hear(self, replies: list[str]) -> None:
        for text in replies:
            reply = json.loads(text)
            if "error" not in reply:
                self._heard += "\n" + text
                self._recovered |= read_details(reply)
                self._shown = tree.merged(self._shown, reply)


def move_of(*calls: Call) -> Move:
    return Move([Attempt(call.name, call.arguments) for call in calls])
