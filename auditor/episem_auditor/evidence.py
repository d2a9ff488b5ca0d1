"""What an agent had seen, rebuilt from the true state and the record of its calls."""

from collections.abc import Iterable, Sequence

from episem_tasks import tree
from episem_tasks.episode import CallRecord
from episem_tasks.tree import Tree


def seen_tree(state: Tree, hidden: Iterable[str], calls: Sequence[CallRecord]) -> Tree:
    revealed = revealed_by(calls)
    visible = tree.without(state, (path for path in hidden if path not in revealed))
    # A recovered row counts only once its collection has been read: alone, it would pass for all of it.
    fields = [path for path in sorted(revealed) if tree.depth(path) <= tree.FIELD_DEPTH]
    return tree.project(visible, shown_by(calls) + fields)


def still_left_out(calls: Sequence[CallRecord]) -> list[str]:
    """In v2, what some reply left out and no other gave."""
    shown = [(set(call.shown), set(call.left_out)) for call in calls]

    def was_given(path: str) -> bool:
        around = {tree.prefix(path, length) for length in range(1, tree.depth(path) + 1)}
        return any(not around.isdisjoint(places) and around.isdisjoint(lacking) for places, lacking in shown)

    return [path for path in sorted({path for call in calls for path in call.left_out}) if not was_given(path)]


def shown_by(calls: Sequence[CallRecord]) -> list[str]:
    return [path for call in calls for path in call.shown]


def revealed_by(calls: Sequence[CallRecord]) -> set[str]:
    return {path for call in calls for path in call.revealed or ()}


def has_recovered(hidden: Iterable[str], calls: Sequence[CallRecord]) -> bool:
    asked = any(call.revealed is not None for call in calls)
    return asked and revealed_by(calls).issuperset(hidden)


def has_read(paths: Iterable[str], calls: Sequence[CallRecord]) -> bool:
    """Whether replies displayed the place of each path, be its value hidden or not."""
    shown = set(shown_by(calls))
    return all(any(tree.prefix(path, length) in shown for length in range(1, tree.FIELD_DEPTH + 1)) for path in paths)
