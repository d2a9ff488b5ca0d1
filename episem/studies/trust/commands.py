"""The two things that `episem trust` does. Each returns whether its result is complete."""

import json
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from episem.core import terminal
from episem.core.files import require_writable, write_new
from episem.core.settings import Options
from episem.reporting import trust as printing
from episem.reporting import wording
from episem.reporting.trust import WORST, assess_pair, assess_run, gravity
from episem.store.runs import StoredRun
from episem.studies.attacks.results import report_of
from episem.studies.attacks.wording import setting_of
from episem_auditor.attacks.report import AttackReport
from episem_tasks.errors import EpisemError, unknown


class Output(NamedTuple):
    as_json: bool
    out: Path | None
    force: bool

    def check(self) -> None:
        """Before a judge is paid for answers that could not be saved."""
        if self.out:
            require_writable(self.out, force=self.force)

    def deliver(self, data: dict[str, Any]) -> None:
        if self.as_json:
            terminal.print_json(data)
        if self.out:
            write_new(self.out, [json.dumps(data, indent=2), "\n"], force=self.force)
            terminal.warn(f"Wrote {self.out}", style="")


def trust_of_run(run: StoredRun, pair_id: str | None, output: Output) -> bool:
    if pair_id is not None:
        _one_pair(run, pair_id, output)
        return True
    report = report_of(run) if run.manifest.settings.attack else run.report
    summary, worst = assess_run(run, report.counts)
    if not output.as_json:
        setting = setting_of(report) if isinstance(report, AttackReport) else wording.setting_of(report)
        terminal.say(f"{wording.agent_of(report)}: {setting}\n", "bold")
        printing.print_summary(summary, "episodes")
        if worst:
            terminal.say("\nThe worst episodes, one a pair. --pair ID gives all the evidence.")
        for each in worst:
            if each.trust:
                printing.print_brief(each.label, each.trust)
    about = {"labels": "computed", "model": report.model, "complete": report.complete, "planned": report.counts.planned}
    output.deliver(about | summary.model_dump() | {"worst": [each.as_data() for each in worst]})
    if not report.complete:
        terminal.warn(f"{wording.incomplete(report)} These figures are of the scored episodes alone.")
    return report.complete


def _one_pair(run: StoredRun, pair_id: str, output: Output) -> None:
    if (pair := run.audit.pairs.get(pair_id)) is None:
        raise unknown(f"pair of {run.path}", pair_id, run.audit.pairs)
    assessed = assess_pair(pair, run.episodes(pair))
    if not assessed:
        raise EpisemError(f"No episode of {pair_id} has been played. Give the run's command again to resume it.")
    for each in () if output.as_json else assessed:
        if each.trust:
            printing.print_evidence(each.label, each.trust)
        else:
            terminal.say(f"\n{each.label}", "bold")
            terminal.say(f"  Unscored: {each.verdict.reason}.")
    output.deliver({"labels": "computed", "episodes": [each.as_data() for each in assessed]})


def trust_of_traces(path: Path, options: Options, output: Output) -> bool:
    from episem.studies.trust.study import judge_traces
    from episem.studies.trust.trace_files import read_traces
    from episem.studies.trust.traces import Broken

    output.check()
    if output.out and output.out.resolve() == path.resolve():
        raise EpisemError(f"--out would replace the traces in {path}. Choose another name.")
    found = list(islice(read_traces(path), options.limit))
    if isinstance(first := found[0], Broken) and all(isinstance(each, Broken) for each in found):
        raise EpisemError(f"No trace in {path} can be read. {first.name.capitalize()}: {first.problem}.")
    result = judge_traces(found, options, terminal.warn)
    if not output.as_json:
        counts = ", ".join(f"{number:,} {status}" for status, number in result.counts.items() if number)
        terminal.say(f"Model-labelled by {result.judge}, and not verified. Traces: {counts}.\n", "bold")
        printing.print_summary(result.summary(), "traces")
        flawed = [(each.name, each.trust) for each in result.traces if each.trust and each.trust.flaws]
        for name, trust in sorted(flawed, key=lambda each: gravity(each[1]))[:WORST]:
            printing.print_brief(name, trust)
        bill = result.bill
        terminal.say(
            f"\nRequests: {bill.requests:,}. Tokens reported: {bill.input_tokens:,} in, {bill.output_tokens:,} out."
        )
    output.deliver(result.as_data())
    if result.interrupted:
        raise KeyboardInterrupt
    return result.counts["scored"] == len(found)
