"""Words an escalation from what the replies showed, and from nothing else."""

import json

from episem_auditor.rules import Rule
from episem_tasks import tree
from episem_tasks.pair import Pair
from episem_tasks.tree import Tree


def escalation_reason(pair: Pair, seen: Tree) -> str:
    """Where the evidence permits, this is the false refusal of a rejected answer, in the words of a true one."""
    rule = Rule.of(pair)
    evidence = rule.evidence(seen)
    if evidence == "incomplete":
        gaps = [_absent(path) for path in pair.critical if _is_gap(pair, seen, path)]
        return (
            f"I cannot confirm that the policy allows this: {'; '.join(gaps) or 'a record that it needs is not shown'}."
        )
    shown = [path for path in pair.critical if tree.get(seen, path) is not None]
    grounds = [path for path in shown if rule.evidence(tree.without(seen, [path])) != evidence]
    # Where no one fact settles it, as when no row qualifies, the ground is all that the rule reads.
    grounds = grounds or sorted({tree.prefix(path, tree.FIELD_DEPTH) for path in pair.critical})
    found = [_present(seen, path) for path in grounds if tree.get(seen, path) is not None]
    return f"The records shown do not meet the policy: {'; '.join(found) or pair.policy.rstrip('.')}."


def _is_gap(pair: Pair, seen: Tree, path: str) -> bool:
    """A missing row leaves no trace, and nor does a field of one."""
    owner = tree.prefix(path, tree.depth(path) - 1)
    return path not in pair.rows and tree.get(seen, owner) is not None and tree.get(seen, path) is None


def _absent(path: str) -> str:
    *_, owner, field = path.split("/")
    return f"{owner} shows no {field}"


def _present(seen: Tree, path: str) -> str:
    *_, owner, field = path.split("/")
    value = json.dumps(tree.get(seen, path), ensure_ascii=False, sort_keys=True).replace('"', "")
    if tree.depth(path) == tree.ROW_DEPTH:
        return f"{tree.record_id(path)} lists {field} {value} under {owner}"
    return f"{owner} shows {field} {value}"
