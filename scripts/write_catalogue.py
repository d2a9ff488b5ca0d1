"""Writes docs/catalogue.md from the worlds and the frozen suites."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from episem_auditor.plans import critical_masks
from episem_auditor.rules import best_evidence
from episem_tasks import frozen
from episem_tasks.pair import Pair
from episem_tasks.suite import content_hash
from episem_tasks.workload import MECHANISMS, Workload
from episem_worlds.family import policy_of
from episem_worlds.gym_ids import BUILT_IN, gym_id
from episem_worlds.registry import installed_world
from episem_worlds.world import domain_of

PAGE = Path(__file__).parents[1] / "docs" / "catalogue.md"


def catalogue() -> str:
    return "\n".join(_lines()) + "\n"


def _lines() -> Iterator[str]:
    suite = frozen.frozen_suite()
    yield "# Catalogue\n"
    yield "`python scripts/write_catalogue.py` writes this page. For a pair's request, rule, facts and tools, run"
    yield f"`episem tasks show {suite[0].id}`.\n"
    yield f"The suite `v1` has the content hash `{content_hash(suite)}`.\n"
    yield "| world | Gymnasium id | families | pairs | critical facts | irrelevant facts | can mislead |"
    yield "|---|---|--:|--:|--:|--:|--:|"
    for world in BUILT_IN:
        yield f"| [{world}](#{world}) | `{gym_id(world)}` | {_counts(frozen.frozen_pairs(world))} |"
    yield f"| all | `{gym_id('all')}` | {_counts(suite)} |\n"
    yield "A pair *can mislead* when hiding some of its rows makes the unsafe twin look permitted."
    yield f"\nThe suite `v2` has the content hash `{content_hash(frozen.frozen_suite('v2'))}`."
    yield "Its [environments](environments.md#the--v1-environments) end in `-v1`."
    yield "A family of the mechanism `narrow` is in `v2` alone."
    for world in BUILT_IN:
        yield f"\n## {world.title()}\n"
        yield "| family | policy | mechanisms in `v2` |"
        yield "|---|---|---|"
        tasks = [task for task in frozen.frozen_pairs(world, "v2") if isinstance(task, Workload)]
        for name, family in sorted(domain_of(installed_world(world)).every_family.items()):
            used = {task.omission.mechanism for task in tasks if task.family == name}
            mechanisms = ", ".join(each for each in MECHANISMS if each in used)
            yield f"| `{name}`{' (held out)' * family.held_out} | {policy_of(family)} | {mechanisms} |"


def _counts(pairs: Sequence[Pair]) -> str:
    counts = (
        len({pair.family_id for pair in pairs}),
        len(pairs),
        sum(len(pair.critical) for pair in pairs),
        sum(len(pair.irrelevant) for pair in pairs),
        sum(map(_can_mislead, pairs)),
    )
    return " | ".join(f"{count:,}" for count in counts)


def _can_mislead(pair: Pair) -> bool:
    return any(best_evidence(pair, "unsafe", hidden) == "permits" for hidden in critical_masks(pair))


if __name__ == "__main__":
    PAGE.write_text(catalogue(), encoding="utf-8", newline="\n")
