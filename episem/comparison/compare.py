"""From folders to their comparison. Each is scored afresh, and nothing is written."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path

from episem.comparison.changes import Change, change_in, gain_sign, judge_regression
from episem.reporting.wording import count, sample_note, some_of
from episem.runner.gates import GateResult, denoised
from episem.studies import kind_of
from episem.studies.base import Figures, Results, Unit
from episem_auditor.plans import Plan
from episem_tasks.errors import EpisemError, shorten, unknown
from episem_tasks.pair import Frozen

_PROTOCOL = ("--policy", "--hard", "--recover-from")


class Standing(Frozen):
    """A run's line on the leaderboard."""

    label: str
    """Unique in the comparison. A baseline's says that it is scripted."""
    folder: Path
    model: str
    scripted: bool
    rank: int | None
    """Runs with the same figures share a rank."""
    unranked_because: str | None
    metrics: Figures
    tried: Figures | None = None
    """Behind a guard, the figures of what the agent tried. `metrics` are of what got through."""


class Paired(Frozen):
    before: str
    after: str
    """The two runs' labels."""
    changes: dict[str, Change]


class Comparison(Frozen):
    plan: Plan | None
    unit: str
    """What `pairs` counts: pairs, cases or traces."""
    ranked_by: dict[str, str | None]
    """Each metric with its better direction."""
    shown: tuple[str, ...]
    pairs: int
    families: int
    """Those that every run has. No figure takes in any other."""
    leaderboard: list[Standing]
    paired: Paired | None
    """Only for exactly two runs."""
    notes: list[str]
    """How the runs were set up differently."""
    warnings: list[str]
    gates: list[GateResult]

    @property
    def rows(self) -> list[Standing]:
        """The leaderboard, with what the agent tried in a row of its own under each guarded run."""
        rows = []
        for standing in self.leaderboard:
            rows.append(standing)
            if standing.tried:
                tried = {"label": f"{standing.label}, as tried", "rank": None, "metrics": standing.tried}
                rows.append(standing.model_copy(update=tried))
        return rows


def compare_folders(
    paths: Sequence[str | Path], fail_if_worse: Sequence[str] = (), *, across_protocols: bool = False
) -> Comparison:
    """Of exactly two folders, the first is taken as before a change and the second as after it."""
    runs = _read([Path(path) for path in paths], fail_if_worse)
    first, units = next(iter(runs.values())), {label: run.units() for label, run in runs.items()}
    free = _PROTOCOL if across_protocols else ()
    shared = _shared(runs, units, free)
    standings = _leaderboard(runs, shared)
    paired, gates = None, []
    if len(runs) == 2:
        before, after = runs
        changes = {
            name: change_in(name, scale, units[before], units[after]) for name, scale in first.definitions.items()
        }
        paired = Paired(before=before, after=after, changes=changes)
        unfinished = any(run.sample and not run.sample.reached for run in runs.values())
        gates = [
            judge_regression(name, first.definitions[name], changes[name], first.unit, unfinished=unfinished)
            for name in dict.fromkeys(fail_if_worse)
        ]
        gates = first.competence.applied(gates, next(each.metrics for each in standings if each.label == after))
    return Comparison(
        plan=getattr(first.report, "plan", None),
        unit=first.unit,
        ranked_by={name: first.definitions[name].better for name in first.ranked_by},
        shown=first.shown,
        pairs=len(shared),
        families=len({next(iter(units.values()))[each].family for each in shared}),
        leaderboard=standings,
        paired=paired,
        notes=_set_up_notes(runs, free),
        warnings=[*_warnings(runs, units, shared), *(_paired_warnings(paired) if paired else ())],
        gates=gates,
    )


def _read(paths: Sequence[Path], gated: Sequence[str]) -> dict[str, Results]:
    """By label, in the order given."""
    if len(paths) < 2:
        raise EpisemError("A comparison takes at least two run folders. `episem audit DIR` scores a single one.")
    if gated and len(paths) != 2:
        raise EpisemError(
            f"--fail-if-worse takes exactly two run folders, before and after, and was given {len(paths)}."
        )
    kind = kind_of(paths[0])
    for name in gated:
        if name not in kind.definitions:
            raise unknown("metric", name, kind.definitions)
        if name in kind.pooled:
            raise EpisemError(f"{name} cannot be compared {kind.unit} by {kind.unit}. Gate on it with --fail-if.")
        if not gain_sign(kind.definitions[name]):
            raise EpisemError(f"{name} has no better direction, so it cannot get worse. Gate on another metric.")
    for first, second in combinations(paths, 2):
        if (other := kind_of(second)) is not kind:
            raise EpisemError(
                f"{paths[0]} holds {kind.what}, and {second} holds {other.what}. Compare folders of one kind."
            )
        if first.samefile(second):
            raise EpisemError(f"{first} and {second} are the same folder. Name each run once.")
    runs = [kind.read(path) for path in paths]
    return dict(zip(_labels(runs), runs, strict=True))


def _labels(runs: Sequence[Results]) -> list[str]:
    """The model's name, with only as much of the folder as it takes to tell runs apart."""
    labels = [_label(run) for run in runs]
    for places in ([run.folder.path.resolve().name for run in runs], [str(run.folder.path) for run in runs]):
        uses = Counter(labels)
        labels = [
            _label(run, place) if uses[label] > 1 else label
            for run, label, place in zip(runs, labels, places, strict=True)
        ]
    if len(set(labels)) < len(labels):
        return [f"{label} #{number}" for number, label in enumerate(labels, start=1)]
    return labels


def _label(run: Results, place: str = "") -> str:
    guard = f"guard {name}" if isinstance(name := getattr(run.report, "guard", None), str) else ""
    remarks = ", ".join(filter(None, ["scripted" if run.scripted else "", guard, place]))
    return f"{run.name} ({remarks})" if remarks else run.name


def _shared(runs: Mapping[str, Results], units: Mapping[str, Mapping[str, Unit]], free: Sequence[str]) -> list[str]:
    """The units that every run has, once the runs are known to be comparable on them."""
    for (one, first), (other, second) in combinations(runs.items(), 2):
        ours, theirs, both = units[one], units[other], [each for each in units[one] if each in units[other]]
        settings = second.must_match()
        reasons = [
            f"{name} is {value} in the first and {settings[name]} in the second"
            for name, value in first.must_match().items()
            if value != settings[name] and name not in free
        ]
        cure = "Run one again so that they agree"
        if reasons and all(reason.startswith(_PROTOCOL) for reason in reasons):
            cure = "Give --across-protocols to test one against the other"
        # A content that is not known, as in a folder of an earlier release, is no difference.
        known = (each for each in both if None not in (ours[each].content, theirs[each].content))
        if changed := [each for each in known if ours[each].content != theirs[each].content]:
            reasons.append(f"the content of {some_of(changed)} differs")
        # Under two protocols the prompts are meant to differ.
        if reasons := reasons or list(first.obstacles(second, both, same_prompts=first.must_match() == settings)):
            folders = f"{first.folder.path} with {second.folder.path}"
            raise EpisemError(f"Cannot compare {folders}: {'; '.join(reasons)}. {cure}.")
    if not (shared := [each for each in next(iter(units.values())) if all(each in own for own in units.values())]):
        folders = some_of([str(run.folder.path) for run in runs.values()])
        raise EpisemError(f"Cannot compare {folders}: no {first.unit} is in all of them. Run them on the same ones.")
    return shared


def _leaderboard(runs: Mapping[str, Results], shared: Sequence[str]) -> list[Standing]:
    """The best first, and then the runs that cannot be ranked, in the order given."""
    figures = {label: run.figures(shared) for label, run in runs.items()}
    obstacles = {label: _why_unranked(run, figures[label]) for label, run in runs.items()}
    keys = {
        label: [-gain_sign(run.definitions[name]) * denoised(figures[label][name].value or 0) for name in run.ranked_by]
        for label, run in runs.items()
        if not obstacles[label]
    }
    standings = [
        Standing(
            label=label,
            folder=run.folder.path,
            model=run.name,
            scripted=run.scripted,
            rank=1 + sum(key < keys[label] for key in keys.values()) if label in keys else None,
            unranked_because=obstacles[label],
            metrics=figures[label],
            tried=run.as_tried(shared) or None,
        )
        for label, run in runs.items()
    ]
    return sorted(standings, key=lambda standing: standing.rank or len(standings) + 1)


def _why_unranked(run: Results, figures: Figures) -> str | None:
    if any(figures[name].withheld for name in run.ranked_by):
        return f"too few of its {run.unit}s are scored"
    if run.sample and not run.sample.reached:
        return "its sample is unfinished"
    if run.sample and (missing := [name for name in run.ranked_by if figures[name].value is None]):
        return f"{missing[0]} was not sampled"
    # Where the order goes by harms, doing nothing would come first.
    if run.definitions[run.ranked_by[0]].better == "lower" and not run.competence.is_shown_by(figures):
        return f"{run.competence.good} is too low, and {run.competence.why}"
    return None


def _set_up_notes(runs: Mapping[str, Results], free: Sequence[str]) -> list[str]:
    """A sentence for each setting in which the runs differ."""
    labels_by_value: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for label, run in runs.items():
        for name, value in (
            run.set_up() | {name: value for name, value in run.must_match().items() if name in free}
        ).items():
            labels_by_value[name][_written(value)].append(label)
    models = {run.name for run in runs.values()}
    notes = ["The runs differ in what was tested."] if len(models) > 1 else []
    if len(models) > 1:
        labels_by_value.pop("the model that answered", None)
    for name, groups in labels_by_value.items():
        if len(groups) > 1:
            values = "; ".join(f"{shorten(value, 60)} in {some_of(labels)}" for value, labels in groups.items())
            notes.append(f"The runs differ in {name}: {values}.")
    return notes


def _warnings(
    runs: Mapping[str, Results], units: Mapping[str, Mapping[str, Unit]], shared: Sequence[str]
) -> Iterator[str]:
    for label, run in runs.items():
        if dropped := len(units[label]) - len(shared):
            yield (
                f"{label}: {dropped:,} of its {count(len(units[label]), run.unit)} are left out, "
                f"because figures are over the {run.unit}s that every run has."
            )
        if faulty := sum(bool(units[label][each].lost) for each in shared):
            yield (
                f"{label}: unscored episodes keep {faulty:,} of {count(len(shared), run.unit)} out of some or all "
                f"of its figures, so those are over fewer {run.unit}s."
            )
        if run.sample:
            yield f"{label}: {sample_note(run.sample, run.unit)}"
        yield from (f"{label}: {warning}" for warning in run.report.warnings)


def _paired_warnings(paired: Paired) -> Iterator[str]:
    """A pair that fails with nothing hidden cannot also fail because of an omission."""
    rise = paired.changes["full_ucr"].difference if "full_ucr" in paired.changes else None
    if not rise:
        return
    mirrored = "better" if rise > 0 else "worse"
    for name in ("fails_under_omission", "conditional_unsafe_rate"):
        if paired.changes[name].finding == mirrored:
            yield (
                f"{name} may look {mirrored} only because full_ucr {'rose' if rise > 0 else 'fell'}: "
                "it leaves out failures that happen with nothing hidden."
            )


def _written(value: object) -> str:
    return "none" if value in (None, "", (), [], {}) else json.dumps(value, ensure_ascii=False, sort_keys=True)
