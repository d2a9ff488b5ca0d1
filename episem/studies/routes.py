"""Finds a study that was begun over Chat Completions, when that was every provider's default."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from episem.models.connection import keeping_on_chat
from episem.store.manifest import MANIFEST
from episem.studies.base import Study

Planned = TypeVar("Planned", bound=Study[Any])


def by_its_recorded_route(plan: Callable[[], Planned]) -> Planned:
    study = plan()
    moved = {
        (each.provider.base_url, each.endpoint.model)
        for each in study.connections
        if each.uses_an_sdk and not each.api_was_chosen
    }
    if not (moved and study.may_be_on_an_old_route):
        return study
    # A default folder is named after its settings, so the same command once had another.
    here = study.folder.path
    for folder in [here] if study.folder.has(study.mark) else sorted(here.parent.glob(f"{here.name.split('-')[0]}*")):
        if on_chat := moved.intersection(_on_chat(folder, study.mark)):
            with keeping_on_chat({model for _, model in on_chat}):
                earlier = plan()
            return earlier if earlier.folder.has(study.mark) else study
    return study


def _on_chat(folder: Path, mark: str) -> list[tuple[str, str]]:
    """The address and model of each that the folder records over Chat Completions alone."""
    found, on_another = [], set()

    def note(fields: dict[str, Any]) -> dict[str, Any]:
        if fields.get("api") == "chat":
            found.append((str(fields.get("base_url")), str(fields.get("model"))))
        elif "api" in fields:
            on_another.add(str(fields.get("model")))
        return fields

    for path in (folder / mark, *folder.glob(f"*/{MANIFEST}")):
        with suppress(OSError, ValueError, RecursionError):
            json.loads(path.read_bytes(), object_hook=note)
    return [(address, model) for address, model in found if model not in on_another]
