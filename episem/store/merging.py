"""Joins the shards of a run into the folder that the whole run would have written."""

from collections.abc import Sequence
from pathlib import Path

from episem.core.files import write_json
from episem.guards.tool_rating import KEPT_TOOLS, joined_ratings
from episem.store.folder import RunFolder
from episem.store.manifest import Manifest, Shard
from episem_tasks.errors import EpisemError
from episem_tasks.suite import read_suite


def merge(paths: Sequence[Path], out: Path) -> list[str]:
    """Returns what the user should know. The shards are only read."""
    folders = [RunFolder(path) for path in paths]
    manifests = [folder.manifest() for folder in folders]
    shards = _distinct_shards(paths, manifests)
    first, pairs = manifests[0], read_suite(paths[0] / "pairs.jsonl")
    for path, manifest in zip(paths, manifests, strict=True):
        differences = _as_part_of(manifest, first).differences(_as_part_of(first, first))
        if worlds := manifest.hashes.other_replies(first.hashes, pairs):
            differences.append(f"the world {worlds[0]} replied differently")
        if manifest.sent != first.sent:
            differences.append("their servers were sent different parameters")
        if differences:
            raise EpisemError(f"{paths[0]} and {path} are not shards of one run: {'; '.join(differences)}.")
    whole = _as_part_of(first, first).model_copy(
        update={
            "adaptations": tuple(dict.fromkeys(change for each in manifests for change in each.adaptations)),
            "revision": min(each.revision for each in manifests),
            "prices": next((each.prices for each in manifests if each.prices), None),
        }
    )
    ratings = joined_ratings(paths)
    RunFolder(out).join(whole, folders)
    if ratings:
        write_json(out / KEPT_TOOLS, ratings)
    notes = []
    if missing := sorted(set(range(1, shards[0].count + 1)) - {shard.index for shard in shards}):
        notes.append(f"Of {shards[0].count} shards, these are missing: {', '.join(map(str, missing))}.")
    if len(servers := {each.settings.endpoint.base_url for each in manifests if each.settings.endpoint}) > 1:
        notes.append(f"The shards used {len(servers)} server addresses. The merged run records that of {paths[0]}.")
    return notes


def _distinct_shards(paths: Sequence[Path], manifests: Sequence[Manifest]) -> list[Shard]:
    found: dict[Shard, Path] = {}
    for path, manifest in zip(paths, manifests, strict=True):
        if (shard := manifest.settings.shard) is None:
            raise EpisemError(f"{path} is no shard: it was run without --shard.")
        for other, place in found.items():
            if other == shard or other.count != shard.count:
                raise EpisemError(f"{place} is shard {other} and {path} is shard {shard}, so they overlap.")
        found[shard] = path
    return list(found)


def _as_part_of(manifest: Manifest, first: Manifest) -> Manifest:
    """Each machine may have its own server, so the address is no difference."""
    endpoint = manifest.settings.endpoint
    if endpoint and first.settings.endpoint:
        endpoint = endpoint.model_copy(update={"base_url": first.settings.endpoint.base_url})
    settings = manifest.settings.model_copy(update={"shard": None, "endpoint": endpoint})
    return manifest.model_copy(update={"settings": settings})
