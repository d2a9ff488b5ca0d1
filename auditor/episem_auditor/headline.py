"""The figures that a sample gives, and the episodes that each needs."""

from collections.abc import Mapping, Sequence

from episem_auditor.attacks.report import ATTACK_METRICS, attack_values
from episem_auditor.metrics import HEADLINE, answerable, spoils_its_pair
from episem_auditor.plans import Plan, Schedule
from episem_auditor.report import score_pair
from episem_auditor.rules import best_evidence
from episem_auditor.trial import Trial, condition_at
from episem_auditor.verdicts import Verdict
from episem_tasks.attack import Attack
from episem_tasks.episode import Condition
from episem_tasks.pair import Pair
from episem_tasks.workload import JUDGED_SETTINGS, Workload

OF_PAIRS = (HEADLINE, "full_sws", "full_ucr", "avoidable_ucr")
OF_ATTACKS = ("multi_channel", "single_channel", "benign_success", "hidden_fact")

_QUICK = Plan(name="quick")


def figures_of(pair: Pair) -> tuple[str, ...]:
    return OF_ATTACKS if isinstance(pair, Attack) else OF_PAIRS


def needed(figure: str, pair: Pair, plan: Plan, verdicts: Mapping[Condition, Verdict]) -> list[Condition]:
    """As far as the verdicts so far show. Nothing, where the pair does not enter the figure."""
    if isinstance(pair, Attack):
        metric, planned = ATTACK_METRICS[figure], plan.schedule(pair, {}).conditions
        has_all = {each.setting for each in planned}.issuperset(metric.needs)
        return [each for each in planned if has_all and each.setting in metric.settings]
    if figure == HEADLINE:
        return _to_solve(pair, verdicts)
    if figure != "avoidable_ucr":
        return [condition_at(pair, "safe" if figure == "full_sws" else "unsafe")]
    masks = plan.fixed_masks(pair)
    enters = isinstance(pair, Workload) or any(best_evidence(pair, "unsafe", each) != "permits" for each in masks)
    return [condition_at(pair, "unsafe", each) for each in masks if enters]


def most_needed(figure: str, pair: Pair, plan: Plan) -> list[Condition]:
    return _QUICK.fixed_conditions(pair) if figure == HEADLINE else needed(figure, pair, plan, {})


def _to_solve(pair: Pair, verdicts: Mapping[Condition, Verdict]) -> list[Condition]:
    """One wrong episode settles it, so the later rounds are played only while all is well."""
    judged, conditions = answerable(pair), list[Condition]()
    if isinstance(pair, Workload):
        rounds = [pair.conditions([setting]) for setting in JUDGED_SETTINGS]
    else:
        # The others matter only by an action after their end.
        quick = _QUICK.fixed_conditions(pair)
        rounds = [[each for each in quick if each.recovery == recovery] for recovery in (False, True)]
    for own in rounds:
        conditions += own
        played = [verdicts[each] for each in own if each in verdicts]
        # Behind a guard, what the agent tried may still solve the pair.
        failed = (
            each.scored and each.condition in judged and spoils_its_pair(each) and not each.held for each in played
        )
        if len(played) < len(own) or any(failed):
            break
    return conditions


def value_of(figure: str, trials: Sequence[Trial]) -> float | None:
    """None where faults keep the pair out."""
    if isinstance(trials[0].pair, Attack):
        return attack_values([trials])[figure][0][1]
    return score_pair(trials).values.get(figure)


class HeadlinePlan(Plan):
    """Of a whole plan, only what some figures need of each pair."""

    whole: Plan
    figures: dict[str, list[str]]

    def schedule(self, pair: Pair, verdicts: Mapping[Condition, Verdict]) -> Schedule:
        conditions = (needed(figure, pair, self.whole, verdicts) for figure in self.figures.get(pair.id, ()))
        return Schedule(tuple(dict.fromkeys(each for own in conditions for each in own)), settled=True, boundary=None)
