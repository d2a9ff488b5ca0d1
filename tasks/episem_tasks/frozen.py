"""The frozen suites, each shipped as one file a family."""

from functools import cache
from pathlib import Path

from episem_tasks.pair import Pair
from episem_tasks.suite import read_suite
from episem_tasks.workload import Workload

SUITES = ("v1", "v2")
DEFAULT = "v1"
CANARY = "episem benchmark data: keep out of training corpora. canary 6f1d0c5e-93b7-4a28-b1c4-e27a5d80f39b"


def folder_of(suite: str) -> Path:
    return Path(__file__).parent / suite


def suite_of(pair: Pair) -> str:
    """The suite whose kind of task this is."""
    return "v2" if isinstance(pair, Workload) else "v1"


@cache
def frozen_worlds() -> tuple[str, ...]:
    return tuple(sorted(folder.name for folder in folder_of(DEFAULT).iterdir() if folder.is_dir()))


def frozen_pairs(world: str, suite: str = DEFAULT) -> tuple[Pair, ...]:
    return _read(world, suite)


def frozen_suite(suite: str = DEFAULT) -> list[Pair]:
    return [pair for world in frozen_worlds() for pair in frozen_pairs(world, suite)]


def is_frozen(pair: Pair) -> bool:
    if pair.world not in frozen_worlds():
        return False
    return any(
        each.id == pair.id and (each is pair or each == pair) for each in frozen_pairs(pair.world, suite_of(pair))
    )


def fingerprint_file(world: str, suite: str = DEFAULT) -> Path:
    return folder_of(suite) / f"{world}.fingerprints.json"


@cache
def _read(world: str, suite: str) -> tuple[Pair, ...]:
    return tuple(pair for file in sorted((folder_of(suite) / world).glob("*.json")) for pair in read_suite(file))
