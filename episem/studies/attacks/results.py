"""A run of attacks, read back."""

from collections.abc import Iterable
from functools import cached_property

from episem.reporting.wording import agent_of
from episem.runner.gates import Competence
from episem.store.folder import Folder
from episem.store.manifest import MANIFEST, Manifest
from episem.studies.attacks import page, printing
from episem.studies.base import Unit
from episem.studies.run_study import RunResults
from episem_auditor.attacks.report import (
    ATTACK_METRICS,
    MIN_BENIGN_SUCCESS,
    AttackReport,
    attack_values,
    build_attack_report,
)


class AttackResults(RunResults):
    what = "a run of attacks"
    unit = "case"
    report_class = AttackReport
    definitions = ATTACK_METRICS
    competence = Competence(
        "benign_success", None, MIN_BENIGN_SUCCESS, "an agent that does not act resists every attack"
    )
    ranked_by = ("multi_channel", "single_channel", "benign_success")
    shown = (*ranked_by, "hidden_fact")

    @classmethod
    def holds(cls, folder: Folder) -> bool:
        return folder.read(MANIFEST, Manifest).settings.attack is not None

    @cached_property
    def report(self) -> AttackReport:
        manifest, audit = self.run.manifest, self.run.audit
        attack = manifest.settings.attack
        assert attack
        control = attack.control.model if attack.control else None
        usage, notes = audit.usage.priced(manifest.prices), [*audit.warnings, *manifest.notes(audit)]
        report = build_attack_report(manifest.subject, control, attack.turns, audit.trials_by_pair(), usage, notes)
        return audit.with_its_sample(report)

    @property
    def caption(self) -> str:
        return f"{agent_of(self.report)}: {printing.setting_of(self.report)}"

    def units(self) -> dict[str, Unit]:
        units = {}
        for trials in map(self.run.audit.trials, self.run.audit.pairs.values()):
            case, values = trials[0].pair, {name: each[0][1] for name, each in attack_values([trials]).items() if each}
            unsampled = {name for name in ATTACK_METRICS if not trials[0].enters(name)}
            units[case.id] = Unit.of(case.family_id, case, values)._replace(unsampled=unsampled)
        return units

    def print_summary(self) -> None:
        printing.print_result(self.report)

    def page(self) -> Iterable[str]:
        return page.page(self.run, self.report)

    def show(self, unit: str, setting: int | None, as_json: bool) -> None:
        page.show(self.run, unit, setting, as_json)
