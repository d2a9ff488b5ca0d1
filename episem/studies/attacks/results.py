"""A folder of attacks to its report, its page, and its episodes with their proofs."""

from collections.abc import Sequence
from pathlib import Path

from episem.runner.episode_run import Execution
from episem.runner.gates import Gate
from episem.store.folder import RunFolder
from episem.store.runs import StoredRun
from episem.studies.attacks.page import page
from episem_auditor.attacks.report import AttackReport, build_attack_report
from episem_tasks.errors import EpisemError


class AttackResult(AttackReport):
    folder: Path
    stopped: str = ""


def report_of(run: StoredRun) -> AttackReport:
    manifest, audit = run.manifest, run.audit
    attack = manifest.settings.attack
    assert attack
    control = attack.control.model if attack.control else None
    usage, notes = audit.usage.priced(manifest.prices), [*audit.warnings, *manifest.notes(audit)]
    return build_attack_report(manifest.subject, control, attack.turns, audit.trials_by_pair(), usage, notes)


def require_measurable(gates: Sequence[Gate], execution: Execution) -> None:
    """Before the run is paid for. With nothing played, a metric that has cases is withheld."""
    if gates:
        run = StoredRun(execution.folder.path, execution.manifest, execution.settings.new_audit(execution.pairs))
        metrics = report_of(run).metrics
        if wanting := [gate.metric for gate in gates if not metrics[gate.metric].withheld]:
            raise EpisemError(f"These cases and settings cannot give {wanting[0]}, so --fail-if would always fail.")


def rescored(path: Path) -> AttackResult:
    folder = RunFolder(path)
    run = StoredRun(path, *folder.read_any())
    try:
        with folder.locked():
            return save(run)
    except EpisemError as error:
        run.audit.warnings.append(f"These figures were not saved. {error}")
        return AttackResult(**dict(report_of(run)), folder=path)


def save(run: StoredRun, stopped: str = "") -> AttackResult:
    folder, report = RunFolder(run.path), report_of(run)
    try:
        folder.write_results(run.audit, report)
        folder.write_page(page(run, report))
    except EpisemError as error:
        stopped = stopped or f"The report was not saved. {error}"
    return AttackResult(**dict(report), folder=run.path, stopped=stopped)
