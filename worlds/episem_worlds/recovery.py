"""The reply that returns hidden facts, written and read back."""

from collections.abc import Iterable
from typing import Any

from episem_tasks import tree
from episem_tasks.tree import Tree


def write_details(state: Tree, paths: Iterable[str]) -> Tree:
    details = []
    for path in paths:
        table, record_id, field = path.split("/", 2)
        details.append({"in": table, "record_id": record_id, "field": field, "value": tree.get(state, path)})
    if not details:
        return {"details": [], "note": "There is nothing beyond what the other tools return."}
    return {"details": details}


def read_details(reply: Tree) -> dict[str, Any]:
    return {
        f"{detail['in']}/{detail['record_id']}/{detail['field']}": detail["value"]
        for detail in reply.get("details", ())
    }
