"""Refuses runs whose figures would not mean the same thing."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from episem.comparison.prompts import task_prompts
from episem.comparison.runs import Run
from episem.comparison.wording import some_of
from episem_tasks.errors import EpisemError


def shared_pairs(runs: Sequence[Run]) -> list[str]:
    """The ids of the pairs that every run has, once the runs are known to be comparable on them."""
    for first, second in combinations(runs, 2):
        _refuse_for([*_other_settings(first, second), *_other_tasks(first, second)], first, second)
    first = runs[0]
    shared = [pair for pair in first.scores if all(pair in run.scores for run in runs)]
    if not shared:
        folders = some_of([str(run.folder) for run in runs])
        raise EpisemError(f"Cannot compare {folders}: no pair is in all of them. Run them on the same pairs.")
    for other in runs[1:]:
        _refuse_for([*_other_replies(first, other, shared), *_other_prompts(first, other, shared)], first, other)
    return shared


def _refuse_for(reasons: Sequence[str], first: Run, second: Run) -> None:
    if reasons:
        raise EpisemError(
            f"Cannot compare {first.folder} with {second.folder}: {'; '.join(reasons)}. "
            "Run one again so that they agree."
        )


def _other_settings(first: Run, second: Run) -> Iterator[str]:
    def settings(run: Run) -> dict[str, object]:
        plan, protocol = run.report.plan, run.report.protocol
        return {
            "--plan": plan.name,
            "--repeats": plan.repeats,
            "the plan's seed": plan.seed,
            "--policy": protocol.policy,
            "--hard": "on" if protocol.hard else "off",
            "--recover-from": protocol.recover_from,
        }

    others = settings(second)
    for name, value in settings(first).items():
        if value != others[name]:
            yield f"{name} is {value} in the first and {others[name]} in the second"


def _other_tasks(first: Run, second: Run) -> Iterator[str]:
    one, other = first.manifest, second.manifest
    if one.hashes.pairs == other.hashes.pairs:
        return
    if one.hashes.suite != other.hashes.suite:
        if one.suite == other.suite:
            yield f"the suite {one.suite} changed between them"
        else:
            yield f"the suite is {one.suite} in the first and {other.suite} in the second"
    both = [pair for pair in first.scores if pair in second.scores]
    if changed := [pair for pair in both if first.scores[pair].pair != second.scores[pair].pair]:
        yield f"the content of {some_of(changed)} differs"


def _other_replies(first: Run, second: Run, shared: Sequence[str]) -> Iterator[str]:
    pairs = (first.scores[pair].pair for pair in shared)
    if worlds := first.manifest.hashes.other_replies(second.manifest.hashes, pairs):
        yield f"the world {some_of(worlds)} changed between them"


def _other_prompts(first: Run, second: Run, shared: Sequence[str]) -> Iterator[str]:
    if first.manifest.hashes.prompts == second.manifest.hashes.prompts:
        return
    prompts, others = task_prompts(first), task_prompts(second)
    if changed := [pair for pair in shared if prompts.get(pair) != others.get(pair)]:
        yield f"the prompts or tool schemas of {some_of(changed)} differ"
