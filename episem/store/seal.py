"""Marks a complete run, so that giving its command again need not check, score and draw it all again.

The seal is a hash of the command's settings, the folder's files and episem's own code. Any change breaks it.
"""

import hashlib
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path

from episem.core.files import UNFINISHED
from episem.store.folder import PAGE, REPORT, Folder
from episem.store.manifest import MANIFEST, Manifest
from episem.store.runs import EPISODES, PAIRS, PROMPTS

_SEAL = f"{UNFINISHED}.seal"
_FILES = (MANIFEST, PAIRS, PROMPTS, EPISODES, REPORT, PAGE, "verdicts.jsonl")


def seal(folder: Folder, asked: Manifest) -> None:
    with suppress(OSError):
        (folder.path / _SEAL).write_text(_digest(folder, asked))


def is_sealed(folder: Folder, asked: Manifest) -> bool:
    with suppress(OSError):
        return (folder.path / _SEAL).read_bytes() == _digest(folder, asked).encode()
    return False


def _digest(folder: Folder, asked: Manifest) -> str:
    hashed = hashlib.sha256(_our_code() + repr(asked).encode(errors="replace"))
    for name in _FILES:
        with (folder.path / name).open("rb") as file:
            hashed.update(hashlib.file_digest(file, "sha256").digest())
    return hashed.hexdigest()


@cache
def _our_code() -> bytes:
    roots = (Path(str(files(f"episem{part}"))) for part in ("", "_auditor", "_tasks", "_worlds"))
    paths = (
        path for root in roots for path in sorted(root.rglob("*.*")) if path.suffix in (".py", ".html", ".js", ".css")
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()
