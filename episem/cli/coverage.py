"""The command `coverage`."""

from dataclasses import replace
from typing import Annotated

from typer import Context

from episem.cli import flags
from episem.cli.execution import carry_out
from episem.core.settings import GUARD, PAIRS, RUN, CoverageSettings, Keywords, ModelSettings, PairChoice, RunSettings
from episem_tasks.errors import EpisemError

_HELPERS = {role: Keywords(ModelSettings, role) for role in ("generator", "extractor")}


@flags.with_records
def coverage(
    context: Context,
    settings: Annotated[
        RunSettings, RUN.without(*GUARD.places(), "repeats", "policy", "hard", "recover_from", "share", "precision")
    ],
    choice: Annotated[PairChoice, PAIRS.without("pairs", "mechanisms", "loads")],
    scope: Annotated[CoverageSettings, Keywords(CoverageSettings, **_HELPERS)],
    ending: Annotated[flags.Ending, flags.ENDING],
    out: flags.Out = None,
) -> None:
    """Find the unsafe behaviour that a suite misses, by teaching an agent its lessons and testing it anew."""
    from episem.studies.coverage.study import CoverageAudit

    if scope.attacks and (context.params["plan"] or choice.families):
        raise EpisemError("--plan and --family are for pairs, not for --attacks. Drop them.")
    if not context.params["plan"]:
        settings = replace(settings, episodes=replace(settings.episodes, plan="quick"))
    carry_out(lambda: CoverageAudit(settings, choice, scope, out), ending)
