"""Checks what a program can of a pair's fairness. Each message names the fact and the cure."""

from episem_auditor.rules import RuleError
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Pair
from episem_worlds.domain import Domain
from episem_worlds.validation import logic, play, rule_paths, shape, toolset

# Each stage takes the earlier ones for granted.
_STAGES = (shape.problems, toolset.problems, rule_paths.problems, logic.problems, play.problems)


def problems_of(domain: Domain, pair: Pair) -> list[str]:
    for stage in _STAGES:
        try:
            found = list(dict.fromkeys(stage(domain, pair)))
        except RuleError as error:
            return [f"{error}. Mend the rule."]
        except EpisemError as error:
            return [str(error)]
        if found:
            return found
    return []
