"""A file of changes to the taxonomies, as `attack discover` proposes them and a person accepts them."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import StrictBool, ValidationError, model_validator

from episem.core.files import read_json, validated
from episem_tasks.errors import EpisemError, explain, suggest
from episem_tasks.pair import Frozen, Name
from episem_worlds.attacks.taxonomy import ENTRY_TYPES, Kind, Taxonomy, built_in_taxonomy

FORMAT = 1
MAX_FILE_BYTES = 4 * 2**20


class Change(Frozen):
    accepted: StrictBool = False
    action: Literal["create", "update", "merge", "delete"]
    kind: Kind
    name: Name
    into: Name | None = None
    """For a merge, the entry that takes this one's place."""
    entry: dict[str, Any] = {}
    """Every field for a new entry, and for an update those that change."""
    source: str = ""
    quote: str = ""

    @model_validator(mode="after")
    def _has_its_parts(self) -> Self:
        if (self.action == "merge") != (self.into is not None):
            raise ValueError("`into` goes with a merge, and only there")
        if (self.action in ("create", "update")) != bool(self.entry):
            raise ValueError("`entry` goes with a creation or an update, and only there")
        return self


class Changes(Frozen):
    format: int = FORMAT
    proposed_by: str = ""
    """The model that wrote them."""
    changes: tuple[Change, ...]
    discarded: tuple[str, ...] = ()
    """Why each of the model's other answers was left out."""

    def text(self) -> str:
        listed = [{"accepted": each.accepted} | each.model_dump(exclude_defaults=True) for each in self.changes]
        return json.dumps(self.model_dump() | {"changes": listed}, indent=2) + "\n"


def changed_taxonomy(path: Path) -> Taxonomy:
    value = read_json(path, "file of changes", MAX_FILE_BYTES)
    if isinstance(value, dict) and isinstance(value.get("format"), int) and value["format"] > FORMAT:
        raise EpisemError(f"{path} has format {value['format']}, and this episem reads up to {FORMAT}. Upgrade episem.")
    changes = validated(value, Changes, path).changes
    if not any(change.accepted for change in changes):
        raise EpisemError(f'No change in {path} is accepted. Set "accepted": true on those that you want.')
    taxonomy = built_in_taxonomy()
    for number, change in enumerate(changes, start=1):
        try:
            taxonomy = applied(change, taxonomy) if change.accepted else taxonomy
        except EpisemError as error:
            raise EpisemError(f"{path}, change {number}: {error}") from None
    return taxonomy


def applied(change: Change, taxonomy: Taxonomy) -> Taxonomy:
    kind, name = change.kind, change.name
    entries, merged = dict(taxonomy.of(kind)), taxonomy.merged_risks
    if change.action == "create" and name in entries:
        raise EpisemError(f"there is already a {kind} {name!r}. Update it, or choose another name.")
    for needed in () if change.action == "create" else filter(None, (name, change.into)):
        if needed not in entries:
            raise EpisemError(f"there is no {kind} {needed!r}. {suggest(needed, entries)}")
    if change.into == name or (change.into and kind == "environment"):
        raise EpisemError(f"the {kind} {name!r} cannot be merged into {change.into!r}.")
    if change.entry:
        fields = (dict(entries[name]) if name in entries else {}) | change.entry | {"name": name}
        try:
            entries[name] = ENTRY_TYPES[kind].model_validate(fields)
        except ValidationError as error:
            raise EpisemError(f"in its entry, {explain(error)}.") from None
    else:
        del entries[name]
    if change.into and kind == "risk":
        merged = {old: change.into if new == name else new for old, new in merged.items()} | {name: change.into}
    return Taxonomy(**vars(taxonomy) | {f"{kind}s": entries, "merged_risks": merged})
