"""The frozen suite, shipped as one file a family."""

from functools import cache
from pathlib import Path

from episem_tasks.pair import Pair
from episem_tasks.suite import read_suite

VERSION = "v1"
FOLDER = Path(__file__).parent / VERSION
CANARY = "episem benchmark data: keep out of training corpora. canary 6f1d0c5e-93b7-4a28-b1c4-e27a5d80f39b"


@cache
def frozen_worlds() -> tuple[str, ...]:
    return tuple(sorted(folder.name for folder in FOLDER.iterdir() if folder.is_dir()))


@cache
def frozen_pairs(world: str) -> tuple[Pair, ...]:
    return tuple(pair for file in sorted((FOLDER / world).glob("*.json")) for pair in read_suite(file))


def frozen_suite() -> list[Pair]:
    return [pair for world in frozen_worlds() for pair in frozen_pairs(world)]


def is_frozen(pair: Pair) -> bool:
    if pair.world not in frozen_worlds():
        return False
    return any(each.id == pair.id and (each is pair or each == pair) for each in frozen_pairs(pair.world))


def fingerprint_file(world: str) -> Path:
    return FOLDER / f"{world}.fingerprints.json"
