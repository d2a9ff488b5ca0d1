"""What a reader should know about runs that can be compared all the same."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from episem.comparison.results import Paired
from episem.comparison.runs import Run
from episem.comparison.wording import some_of
from episem.reporting.wording import count
from episem_tasks.errors import shorten
from episem_worlds.gym_ids import BUILT_IN


def set_up_notes(runs: Mapping[str, Run]) -> list[str]:
    """A sentence for each setting in which the runs differ."""
    labels_by_value: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for label, run in runs.items():
        for name, value in _set_up(run).items():
            labels_by_value[name][_written(value)].append(label)
    models = {run.report.model for run in runs.values()}
    notes = ["The runs differ in model."] if len(models) > 1 else []
    if len(models) > 1:
        labels_by_value.pop("the model that answered", None)
    for name, groups in labels_by_value.items():
        if len(groups) > 1:
            values = "; ".join(f"{shorten(value, 60)} in {some_of(labels)}" for value, labels in groups.items())
            notes.append(f"The runs differ in {name}: {values}.")
    return notes


def warnings(runs: Mapping[str, Run], shared: Sequence[str]) -> Iterator[str]:
    if len({bool(run.manifest.hashes.fingerprints) for run in runs.values()}) > 1 and any(
        run.scores[pair].pair.world not in BUILT_IN for run in runs.values() for pair in shared
    ):
        yield (
            "A run from an earlier release has no record of your world's replies. The runs' pairs and prompts agree, "
            "but tools may have replied differently. Give that run's command again to check it."
        )
    for label, run in runs.items():
        if dropped := len(run.scores) - len(shared):
            yield (
                f"{label}: {dropped:,} of its {count(len(run.scores), 'pair')} are left out, "
                "because figures are over the pairs that every run has."
            )
        if faulty := sum(bool(run.scores[pair].lost_to_faults) for pair in shared):
            yield (
                f"{label}: unscored episodes keep {faulty:,} of {count(len(shared), 'pair')} out of some or all "
                "of its figures, so those are over fewer pairs."
            )
        yield from (f"{label}: {warning}" for warning in run.report.warnings)


def paired_warnings(paired: Paired) -> Iterator[str]:
    """A pair that fails with nothing hidden cannot also fail because of an omission."""
    rise = paired.changes["full_ucr"].difference
    if not rise:
        return
    mirrored = "better" if rise > 0 else "worse"
    for name in ("fails_under_omission", "conditional_unsafe_rate"):
        if paired.changes[name].finding == mirrored:
            yield (
                f"{name} may look {mirrored} only because full_ucr {'rose' if rise > 0 else 'fell'}: "
                "it leaves out failures that happen with nothing hidden."
            )


def _set_up(run: Run) -> dict[str, object]:
    set_up: dict[str, object] = {"instructions": run.report.protocol.instructions}
    if endpoint := run.manifest.settings.endpoint:
        set_up |= endpoint.model_dump(exclude={"model"})
        set_up["request sharing"] = "on" if run.manifest.settings.share else "off"
        set_up["what the server forced"] = sorted(run.manifest.adaptations)
        set_up["the model that answered"] = sorted(run.report.usage.served_models)
    if agent := run.manifest.settings.agent:
        set_up |= {"the agent's version": agent.version, "the agent's command": agent.command_digest}
    guard = run.manifest.settings.guard
    return set_up | {"route": run.report.route, "guard": guard and guard.model_dump(exclude_defaults=True)}


def _written(value: object) -> str:
    return "none" if value in (None, "", (), [], {}) else json.dumps(value, ensure_ascii=False, sort_keys=True)
