"""Paths into a world's state, which is laid out as `table/record/field[/row/field]`.

No function here changes its argument. Results share every subtree that they did not have to copy.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Tree = dict[str, Any]

RECORD_DEPTH = 2
FIELD_DEPTH = 3
ROW_DEPTH = 4


def depth(path: str) -> int:
    return path.count("/") + 1


def prefix(path: str, length: int) -> str:
    return "/".join(path.split("/")[:length])


def record_id(path: str) -> str:
    return path.split("/")[1]


def covers(outer: str, path: str) -> bool:
    return path == outer or path.startswith(outer + "/")


def get(tree: Tree, path: str) -> Any:
    """The value at the path, or None. Only `has` tells a null from an absent value."""
    node: Any = tree
    for key in path.split("/"):
        if not isinstance(node, dict):
            return None
        node = node.get(key)
    return node


def has(tree: Tree, path: str) -> bool:
    parent, _, key = path.rpartition("/")
    node = get(tree, parent) if parent else tree
    return isinstance(node, dict) and key in node


def with_values(tree: Tree, values: Mapping[str, Any]) -> Tree:
    for path, value in values.items():
        tree, parent, key = _copy_along(tree, path)
        parent[key] = value
    return tree


def without(tree: Tree, paths: Iterable[str]) -> Tree:
    for path in paths:
        if has(tree, path):
            tree, parent, key = _copy_along(tree, path)
            del parent[key]
    return tree


def project(tree: Tree, paths: Iterable[str]) -> Tree:
    """Only the given paths. Where one is absent, its parents appear and nothing marks the gap."""
    result: Tree = {}
    for path in paths:
        *parents, last = path.split("/")
        source, target = tree, result
        for key in parents:
            child = source.get(key)
            if not isinstance(child, dict) or target.get(key) is child:
                break
            source, target = child, target.setdefault(key, {})
        else:
            if last in source:
                target[last] = source[last]
    return result


def merged(tree: Tree, other: Tree) -> Tree:
    result = dict(tree)
    for key, value in other.items():
        both_trees = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both_trees else value
    return result


def walk(tree: Tree, root: str = "") -> Iterator[tuple[str, Any]]:
    """Every path with its value, parents first. A list is one value."""
    for key, value in tree.items():
        yield root + key, value
        if isinstance(value, dict):
            yield from walk(value, f"{root}{key}/")


def record_ids(tree: Tree) -> set[str]:
    """The ids of all records and rows."""
    found = set()
    for table in tree.values():
        for key, record in table.items():
            found.add(key)
            for rows in record.values():
                if isinstance(rows, dict):
                    found.update(row_id for row_id, row in rows.items() if isinstance(row, dict))
    return found


def _copy_along(tree: Tree, path: str) -> tuple[Tree, Tree, str]:
    *parents, last = path.split("/")
    root = node = dict(tree)
    for key in parents:
        child = node.get(key)
        node[key] = dict(child) if isinstance(child, dict) else {}
        node = node[key]
    return root, node, last
