"""The trust of a run's own episodes. Their truth is known, so no judge is needed."""

from typing import Any

from episem.core import terminal
from episem.reporting import trust
from episem.studies.run_study import RunResults
from episem_tasks.errors import EpisemError, unknown


def trust_of_run(results: RunResults, *, printed: bool) -> dict[str, Any]:
    report = results.report
    if results.sample and results.sample.precision:
        raise EpisemError(
            f"{results.folder.path} is a sample, which skips a failed pair's later episodes, so its trust would be "
            "too high. Give --pair, or run it on without --precision."
        )
    summary, worst = trust.assess_run(results.run, report.counts)
    if printed:
        terminal.say(f"{results.caption}\n", "bold")
        trust.print_summary(summary, "episodes")
        if worst:
            terminal.say("\nThe worst episodes, one a pair. --pair ID gives all the evidence.")
        for each in worst:
            if each.trust:
                trust.print_brief(each.label, each.trust)
    about = {"labels": "computed", "model": report.model, "complete": report.complete, "planned": report.counts.planned}
    return about | summary.model_dump() | {"worst": [each.as_data() for each in worst]}


def trust_of_pair(results: RunResults, pair_id: str, *, printed: bool) -> dict[str, Any]:
    run = results.run
    if (pair := run.audit.pairs.get(pair_id)) is None:
        raise unknown(f"pair of {run.path}", pair_id, run.audit.pairs)
    assessed = trust.assess_pair(pair, run.episodes(pair))
    if not assessed:
        raise EpisemError(f"No episode of {pair_id} has been played. Give the run's command again to resume it.")
    for each in assessed if printed else ():
        if each.trust:
            trust.print_evidence(each.label, each.trust)
        else:
            terminal.say(f"\n{each.label}", "bold")
            terminal.say(f"  Unscored: {each.verdict.reason}.")
    return {"labels": "computed", "episodes": [each.as_data() for each in assessed]}
