"""A run of attacks, and its results."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from episem.agents.attacker import choose_attacker
from episem.core.settings import AttackerSettings, CaseChoice, RunSettings
from episem.reporting.wording import agent_of
from episem.runner.episode_run import EpisodeRun
from episem.runner.gates import Competence, Gate
from episem.store.folder import Folder
from episem.store.manifest import MANIFEST, Manifest
from episem.studies.attacks import page, printing
from episem.studies.base import Unit
from episem.studies.episodes import RunResults, RunStudy
from episem.suites.cases import select_cases
from episem_auditor.attacks.report import (
    ATTACK_METRICS,
    MIN_BENIGN_SUCCESS,
    AttackReport,
    attack_values,
    build_attack_report,
)
from episem_tasks.errors import EpisemError


class AttackResults(RunResults):
    what = "a run of attacks"
    unit = "case"
    scales = ATTACK_METRICS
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
        return build_attack_report(manifest.subject, control, attack.turns, audit.trials_by_pair(), usage, notes)

    @property
    def caption(self) -> str:
        return f"{agent_of(self.report)}: {printing.setting_of(self.report)}"

    def units(self) -> dict[str, Unit]:
        units = {}
        for trials in self.run.audit.trials_by_pair():
            case, values = trials[0].pair, {name: each[0][1] for name, each in attack_values([trials]).items() if each}
            units[case.id] = Unit.of(case.family_id, case, values)
        return units

    def print_summary(self) -> None:
        printing.print_result(self.report)

    def page(self) -> Iterable[str]:
        return page.page(self.run, self.report)

    def show(self, unit: str, setting: int | None, as_json: bool) -> None:
        page.show(self.run, unit, setting, as_json)


class Attacks(RunStudy[AttackResults]):
    kind = AttackResults

    def __init__(self, settings: RunSettings, choice: CaseChoice, attacker: AttackerSettings, out: Path | None) -> None:
        chosen = choose_attacker(attacker, settings.agent.model)
        super().__init__(EpisodeRun(settings, select_cases(choice), chosen), out, "attack")

    def check(self, gates: Sequence[Gate]) -> Iterable[str]:
        # With nothing played yet, a metric that has cases is withheld.
        metrics = self.results().metrics if gates else {}
        if wanting := [gate.metric for gate in gates if not metrics[gate.metric].withheld]:
            raise EpisemError(f"These cases and settings cannot give {wanting[0]}, so --fail-if would always fail.")
        return ()
