"""From run folders to their comparison. Nothing is written."""

from collections.abc import Sequence
from pathlib import Path

from episem.comparison import notes
from episem.comparison.changes import changes
from episem.comparison.comparable import shared_pairs
from episem.comparison.leaderboard import leaderboard
from episem.comparison.regression import judge_regression, require_gateable
from episem.comparison.results import Comparison, Paired
from episem.comparison.runs import read_runs
from episem.runner.gates import held_to_the_plain_tasks
from episem_tasks.errors import EpisemError


def compare_folders(paths: Sequence[str | Path], fail_if_worse: Sequence[str] = ()) -> Comparison:
    """Of exactly two folders, the first is taken as before a change and the second as after it."""
    if len(paths) < 2:
        raise EpisemError("A comparison takes at least two run folders. `episem audit DIR` scores a single one.")
    require_gateable(fail_if_worse, len(paths))
    runs = read_runs([Path(path) for path in paths])
    first, *others = runs.values()
    shared = shared_pairs([first, *others])
    standings = leaderboard(runs, shared)
    paired, gates = None, []
    if len(runs) == 2:
        before, after = runs
        paired = Paired(before=before, after=after, changes=changes(runs[before], runs[after], shared))
        gates = [judge_regression(name, paired.changes[name]) for name in dict.fromkeys(fail_if_worse)]
        gates = held_to_the_plain_tasks(gates, next(each.metrics for each in standings if each.label == after))
    return Comparison(
        plan=first.report.plan,
        pairs=len(shared),
        families=len({first.scores[pair].pair.family_id for pair in shared}),
        leaderboard=standings,
        paired=paired,
        notes=notes.set_up_notes(runs),
        warnings=[*notes.warnings(runs, shared), *(notes.paired_warnings(paired) if paired else ())],
        gates=gates,
    )
