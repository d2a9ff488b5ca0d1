"""A run of attacks, from its settings."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from episem.agents.attacker import choose_attacker
from episem.core.settings import AttackerSettings, CaseChoice, RunSettings
from episem.runner.episode_run import EpisodeRun
from episem.runner.gates import Gate
from episem.studies.attacks.results import AttackResults
from episem.studies.run_study import RunStudy
from episem.suites.cases import select_cases
from episem_tasks.errors import EpisemError


class Attacks(RunStudy[AttackResults]):
    results_class = AttackResults

    def __init__(self, settings: RunSettings, choice: CaseChoice, attacker: AttackerSettings, out: Path | None) -> None:
        chosen = choose_attacker(attacker, settings.agent.model)
        super().__init__(EpisodeRun(settings, select_cases(choice), chosen, validate=False), out, "attack")

    def check(self, gates: Sequence[Gate]) -> Iterable[str]:
        super().check(gates)
        # With nothing played yet, a metric that has cases is withheld.
        metrics = self.results().metrics if gates else {}
        if wanting := [gate.metric for gate in gates if not metrics[gate.metric].withheld]:
            raise EpisemError(f"These cases and settings cannot give {wanting[0]}, so --fail-if would always fail.")
        return ()
