"""Writes the run folder that an Inspect log of one of our tasks amounts to."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from inspect_ai.log import EvalLog, EvalSample, read_eval_log, read_eval_log_sample, read_eval_log_sample_summaries
from pydantic import ValidationError

from episem.core.secrets import without_secrets
from episem.integrations.inspect.scoring import Assignment, Played
from episem.store.folder import NEWEST_FORMAT
from episem.store.manifest import KEY_IN_INSPECT, MANIFEST, Manifest
from episem.store.runs import StoredRun
from episem_tasks import jsontext
from episem_tasks.episode import Episode
from episem_tasks.errors import EpisemError, explain, shorten
from episem_tasks.suite import content_hash

_SAMPLES_SEARCHED = 8
_NOT_SENT = {
    *("max_retries", "timeout", "attempt_timeout", "max_connections", "adaptive_connections"),
    *("batch", "cache", "extra_headers"),
}


class LoggedRun(NamedTuple):
    manifest: Manifest
    assignments: list[Assignment]
    episodes: list[Episode]


def read_log(path: Path) -> LoggedRun:
    if not path.is_file():
        raise EpisemError(f"{path} is not a file. Name one log that `inspect eval` wrote.")
    with _reading(path):
        log = read_eval_log(path, header_only=path.suffix == ".eval")
        manifest = _manifest_in(log, path)
        found, episodes = {}, list[Episode]()
        for sample in _samples(log, path):
            assignment = Assignment.within(sample.metadata)
            found[assignment.position] = assignment
            if Played.key in sample.store:
                episodes += Played.within(sample.store).episodes
        assignments = [found[position] for position in sorted(found)]
        return LoggedRun(_as_run(manifest, log, assignments, _first_request(log, path)), assignments, episodes)


def write_folder(run: LoggedRun, out: Path) -> None:
    manifest, assignments, episodes = run
    stored = StoredRun(out, manifest, [each.pair for each in assignments])
    with stored.folder.claimed(MANIFEST, afresh=True), stored.writing(each.prompt for each in assignments):
        for episode in episodes:
            stored.add(episode)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except EpisemError:
        raise
    except Exception as error:  # Inspect's readers raise many kinds, and document none.
        cause = explain(error) if isinstance(error, ValidationError) else f"{type(error).__name__}: {error}"
        raise EpisemError(
            f"{path} is damaged, or is no Inspect log ({shorten(' '.join(cause.split()), 200)})."
        ) from None


def _manifest_in(log: EvalLog, path: Path) -> Manifest:
    if KEY_IN_INSPECT not in (log.eval.metadata or {}):
        raise EpisemError(
            f"{path} is a log of the task {shorten(log.eval.task)!r}, not of episem/benchmark or episem/attack."
        )
    value = json.loads((log.eval.metadata or {})[KEY_IN_INSPECT])
    if value["format"] > NEWEST_FORMAT:
        raise EpisemError(f"{path} was written with a newer episem. Upgrade episem.")
    return Manifest.model_validate(value)


def _samples(log: EvalLog, path: Path) -> Iterator[EvalSample]:
    planned = [(id_, epoch + 1) for id_ in log.eval.dataset.sample_ids or () for epoch in range(_epochs(log))]
    loaded = {(sample.id, sample.epoch): sample for sample in log.samples or ()}
    held = set(loaded) or {(each.id, each.epoch) for each in read_eval_log_sample_summaries(path)}
    if not planned or not held.issuperset(planned):
        raise EpisemError(
            f"{path} holds {len(held.intersection(planned))} of its {len(planned)} samples. Finish it with "
            "`inspect eval-retry`, with the logging of samples on, and import the log that that writes."
        )
    for key in planned:
        yield loaded.get(key) or read_eval_log_sample(path, *key, exclude_fields={"events", "attachments"})


def _first_request(log: EvalLog, path: Path) -> Any:
    """As it went to the provider. Inspect logs the first few."""
    ids = (log.eval.dataset.sample_ids or [])[:_SAMPLES_SEARCHED]
    for sample in log.samples or (read_eval_log_sample(path, id_) for id_ in ids):
        for event in sample.events:
            if event.event == "model" and event.call and not event.error:
                return {name: part for name, part in event.call.request.items() if name != "tools" and part is not None}
    return None


def _epochs(log: EvalLog) -> int:
    return log.eval.config.epochs or 1


def _as_run(manifest: Manifest, log: EvalLog, assignments: list[Assignment], request: Any) -> Manifest:
    """The task's manifest, with what only Inspect knew: the model, the epochs and the samples that it chose."""
    pairs = [each.pair for each in assignments]
    plan = manifest.settings.plan.model_copy(update={"repeats": manifest.settings.plan.repeats * _epochs(log)})
    prints = manifest.hashes.fingerprints
    hashes = {
        "pairs": content_hash(pairs),
        "prompts": jsontext.digest_of_list(
            [each.prompt for each in sorted(assignments, key=lambda each: each.pair.id)]
        ),
        "fingerprints": {pair.id: prints[pair.id] for pair in pairs if pair.id in prints},
    }
    config = log.eval.model_generate_config.merge(log.plan.config)
    sent = without_secrets(config.model_dump(mode="json", exclude_none=True, exclude=_NOT_SENT))
    # Inspect drops the temperature for some models, and its settings do not show that.
    if request is not None and '"temperature":' not in json.dumps(request):
        sent.pop("temperature", None)
    return manifest.model_copy(
        update={
            "settings": manifest.settings.model_copy(update={"model": log.eval.model, "plan": plan}),
            "sent": sent,
            "hashes": manifest.hashes.model_copy(update=hashes),
            "versions": manifest.versions | {"inspect-ai": log.eval.packages.get("inspect_ai", "unknown")},
        }
    )
