"""Writes a file that a user asked for: whole or not at all, and never over their own work."""

import filecmp
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from episem_tasks.errors import EpisemError


def write_new(path: Path, parts: Iterable[str], *, force: bool = False) -> None:
    if path.exists() and not path.is_file():
        raise EpisemError(f"{path} is not a file. Give a file's name.")
    unfinished = path.with_name(f".episem-{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(parts)
        holds_work = path.exists() and path.stat().st_size and not filecmp.cmp(path, unfinished, shallow=False)
        if holds_work and not force:
            raise EpisemError(f"{path} already holds something else. Choose another name, or give --force.")
        unfinished.replace(path)
    except OSError as error:
        raise EpisemError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        with suppress(OSError):
            unfinished.unlink()
