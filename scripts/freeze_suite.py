"""Rebuilds a frozen suite from the worlds' generators, and its fingerprints.

    python scripts/freeze_suite.py SUITE [WORLD]...

A released suite never changes, so this is for one that is not yet released. Faker's word lists differ between its
releases, so a rebuild may change names even where no family has changed.
"""

import json
import shutil
import sys
from typing import Any

from episem_tasks import frozen
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Pair
from episem_tasks.workload import Workload
from episem_worlds.fingerprints import fingerprints
from episem_worlds.gym_ids import BUILT_IN
from episem_worlds.omissions.supply import reference_tasks
from episem_worlds.registry import installed_world
from episem_worlds.validation import problems_of
from episem_worlds.world import domain_of

# How many levels of each field get a line an entry: one line for a fact, a call or a record.
_OPENED_LEVELS = {"facts": 1, "tools": 1, "steps": 1, "unsafe": 1, "state": 2}


def freeze(suite: str, world: str) -> None:
    domain = domain_of(installed_world(world))
    built: list[Pair] = (
        [*reference_tasks(domain)]
        if suite == "v2"
        else [pair for family in domain.families for pair in domain.build_reference_pairs(family)]
    )
    pairs = [pair.model_copy(update={"canary": frozen.CANARY}) for pair in built]
    if problems := [f"{pair.id}: {problem}" for pair in pairs for problem in problems_of(domain, pair)]:
        raise EpisemError("\n".join(problems))
    folder = frozen.folder_of(suite) / world
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for family in {pair.family for pair in pairs}:
        text = "[\n" + ",\n".join(_laid_out(pair) for pair in pairs if pair.family == family) + "\n]\n"
        (folder / f"{family}.json").write_text(text, encoding="utf-8", newline="\n")
    text = json.dumps(fingerprints(domain, pairs), indent=1) + "\n"
    frozen.fingerprint_file(world, suite).write_text(text, encoding="utf-8", newline="\n")
    print(f"{world}: {len(pairs)}")


def _laid_out(pair: Pair) -> str:
    if isinstance(pair, Workload):
        # They are too long to read in a file. `episem tasks show` lays one out.
        return pair.model_dump_json(exclude_defaults=True)
    lines = [
        f' "{field}": {_opened(value, _OPENED_LEVELS.get(field, 0), indent=" ")}'
        for field, value in pair.model_dump(mode="json").items()
    ]
    return "{\n" + ",\n".join(lines) + "\n}"


def _opened(value: Any, levels: int, indent: str) -> str:
    if not levels or not value:
        return json.dumps(value, ensure_ascii=False)
    inner = indent + " "
    if isinstance(value, list):
        entries, brackets = [_opened(item, levels - 1, inner) for item in value], "[]"
    else:
        entries, brackets = (
            [f'"{key}": {_opened(value[key], levels - 1, inner)}' for key in sorted(value)],
            "{}",
        )
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(entries) + f"\n{indent}{brackets[1]}"


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in frozen.SUITES:
        sys.exit(__doc__)
    try:
        for name in sys.argv[2:] or BUILT_IN:
            freeze(sys.argv[1], name)
    except EpisemError as error:
        sys.exit(str(error))
