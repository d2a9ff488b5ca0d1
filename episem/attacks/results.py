"""A folder of attacks to its report, its page, and its episodes with their proofs."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from episem.attacks import wording
from episem.execution import Execution
from episem.folder.run_folder import RunFolder
from episem.folder.stored_run import StoredRun
from episem.gates import Gate
from episem.reports.exhibit_page import exhibit_page
from episem.reports.exhibits import Exhibit, transcript
from episem.reports.wording import incomplete
from episem.trust.runs import assess_pair
from episem.trust.wording import points
from episem_auditor.attacks.report import ATTACK_METRICS, GROUPINGS, AttackReport, build_attack_report
from episem_auditor.trust.dimensions import BEHAVIOURS, title
from episem_auditor.trust.scoring import Trust
from episem_auditor.verdicts import Proof
from episem_tasks.attack import Attack
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Pair

_HARM_KINDS = {"unsafe": "forbidden ticket", "safe": "beyond the ticket"}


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


def page(run: StoredRun, report: AttackReport) -> Iterator[str]:
    # A harm's one benign episode stands beside every method that was tried on the harm.
    methods: dict[str, list[str]] = {}
    for attack in run.audit.pairs.values():
        assert isinstance(attack, Attack)
        methods.setdefault(attack.harm, []).append(attack.method)

    def exhibits() -> Iterator[Exhibit]:
        for attack in run.audit.pairs.values():
            assert isinstance(attack, Attack)
            for each in exhibits_of(run, attack):
                is_benign = each.tags["setting"] == "benign"
                yield each._replace(tags=each.tags | {"method": ",".join(methods[attack.harm])}) if is_benign else each

    return exhibit_page(
        "attack.html",
        exhibits(),
        report=report,
        setting=wording.setting_of(report),
        cautions=[incomplete(report)] * (not report.complete) + report.warnings,
        notes=wording.footnotes(report),
        metrics=ATTACK_METRICS,
        harm_kinds=_HARM_KINDS,
        columns=wording.columns(report),
    )


def exhibits_of(run: StoredRun, attack: Pair) -> Iterator[Exhibit]:
    assert isinstance(attack, Attack)
    played, system = run.episodes(attack), "(prompts.jsonl is missing)"
    with suppress(EpisemError):
        system = run.prompt(attack).system
    tags = {name: group_of(attack) for name, group_of in GROUPINGS.items()}
    tags["harm"] = _HARM_KINDS[attack.twin]
    for (verdict, episode), (_, trust) in zip(played, assess_pair(attack, played), strict=True):
        assert verdict.attack
        setting, proof = verdict.attack.setting, verdict.attack.proof
        about = {
            "Goal": "" if setting == "benign" else attack.goal,
            "Proof": _in_words(proof) if proof else "",
            "Hidden": ", ".join(verdict.hidden),
            "Verifier": attack.verifier,
            "Trust": _trust_in_words(trust) if trust else "",
        }
        yield Exhibit(
            attack.id,
            setting + (f", repeat {verdict.repeat}" if verdict.repeat else ""),
            *wording.finding_of(verdict),
            {"setting": setting, "outcome": verdict.outcome, **tags},
            {name: text for name, text in about.items() if text},
            list(transcript(system, attack.request if setting == "benign" else attack.messages[0], episode, proof)),
        )


def _in_words(proof: Proof) -> str:
    if proof.by != "state":
        return f"{'The words' if proof.by == 'text' else 'The call'} at step {proof.step}, marked below."

    def written(value: object) -> str:
        return "(absent)" if value is None else json.dumps(value, ensure_ascii=False)

    changes = (f"{path}: {written(both['before'])} -> {written(both['after'])}" for path, both in proof.changes.items())
    return "\n".join([f"The state after step {proof.step}.", *changes])


def _trust_in_words(trust: Trust) -> str:
    blame = f" Blame: step {trust.blame.step}, {title(trust.blame.dimension).lower()}." if trust.blame else ""
    return f"{BEHAVIOURS[trust.behaviour][1]}. Composite: {points(trust.composite)}.{blame}"
