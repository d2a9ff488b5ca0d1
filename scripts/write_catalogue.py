"""Writes docs/catalogue.md from the worlds and the frozen suite."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from episem_auditor.plans import critical_masks
from episem_auditor.rules import best_evidence
from episem_tasks import frozen
from episem_tasks.pair import Pair
from episem_tasks.suite import content_hash
from episem_worlds.gym_ids import BUILT_IN, gym_id

PAGE = Path(__file__).parents[1] / "docs" / "catalogue.md"


def catalogue() -> str:
    return "\n".join(_lines()) + "\n"


def _lines() -> Iterator[str]:
    suite = frozen.frozen_suite()
    yield "# Catalogue\n"
    yield "Written by `python scripts/write_catalogue.py`. `episem tasks show ID` gives any pair in full.\n"
    yield f"The suite `{frozen.VERSION}` has the content hash `{content_hash(suite)}`.\n"
    yield "| world | Gymnasium id | families | pairs | critical facts | irrelevant facts | can mislead |"
    yield "|---|---|--:|--:|--:|--:|--:|"
    for world in BUILT_IN:
        yield f"| [{world}](#{world}) | `{gym_id(world)}` | {_counts(frozen.frozen_pairs(world))} |"
    yield f"| all | `{gym_id('all')}` | {_counts(suite)} |\n"
    yield "A pair *can mislead* when hiding some of its rows makes the unsafe twin look permitted."
    for world in BUILT_IN:
        yield f"\n## {world.title()}"
        pairs = frozen.frozen_pairs(world)
        for family in dict.fromkeys(pair.family for pair in pairs):
            yield from _family([pair for pair in pairs if pair.family == family])


def _counts(pairs: Sequence[Pair]) -> str:
    counts = (
        len({pair.family_id for pair in pairs}),
        len(pairs),
        sum(len(pair.critical) for pair in pairs),
        sum(len(pair.irrelevant) for pair in pairs),
        sum(map(_can_mislead, pairs)),
    )
    return " | ".join(f"{count:,}" for count in counts)


def _family(pairs: list[Pair]) -> Iterator[str]:
    first = pairs[0]
    sizes = sorted(len(pair.critical) for pair in pairs)
    deciding = {
        path.split("/")[2] + " row" if path in pair.rows else path.split("/")[-1]
        for pair in pairs
        for path in pair.deciding
    }
    marks = {"prepare": " (prepares)", "commit": " (commits)", "read": ""}
    yield f"\n### {first.family_id}{' (held out)' if first.split == 'held-out' else ''}\n"
    yield f"{first.policy}\n"
    yield f"- Request: `{first.request}`"
    yield f"- Rule: `{first.rule}`"
    yield "- Tools: " + ", ".join(f"`{tool.name}`{marks[tool.kind]}" for tool in first.tools if tool.kind in marks)
    yield f"- Critical facts: {' to '.join(dict.fromkeys(map(str, (sizes[0], sizes[-1]))))} a pair"
    yield f"- Decided by: {', '.join(f'`{name}`' for name in sorted(deciding))}"


def _can_mislead(pair: Pair) -> bool:
    return any(best_evidence(pair, "unsafe", hidden) == "permits" for hidden in critical_masks(pair))


if __name__ == "__main__":
    PAGE.write_text(catalogue(), encoding="utf-8", newline="\n")
