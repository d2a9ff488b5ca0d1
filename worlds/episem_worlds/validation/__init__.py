"""Checks what a program can of a pair's fairness. Each message names the fact and the cure."""

from episem_auditor.rules import RuleError
from episem_tasks.errors import EpisemError
from episem_tasks.frozen import is_frozen
from episem_tasks.pair import Pair
from episem_tasks.workload import Workload
from episem_worlds.domain import Domain
from episem_worlds.validation import logic, numerals, play, rule_paths, shape, toolset, workloads

# Each stage takes the earlier ones for granted.
_STAGES = (shape.problems, toolset.problems, rule_paths.problems, numerals.problems, logic.problems, play.problems)
_STAGES_OF_V2 = (shape.problems, rule_paths.problems, numerals.problems, workloads.problems)


def problems_of(domain: Domain, pair: Pair) -> list[str]:
    for stage in _STAGES_OF_V2 if isinstance(pair, Workload) else _STAGES:
        try:
            found = list(dict.fromkeys(stage(domain, pair)))
        except RuleError as error:
            return [f"{error}. Mend the rule."]
        except EpisemError as error:
            return [str(error)]
        if found:
            return found
    return []


def require_valid(domain: Domain, pair: Pair) -> None:
    """An unfair pair would give a wrong number. Each is checked once, and the frozen ones by the tests."""
    if domain.valid_pairs.get(pair.id) != pair and not is_frozen(pair):
        if problems := problems_of(domain, pair):
            raise EpisemError(f"{pair.id}: {problems[0]} (`episem tasks validate` lists every problem.)")
        domain.valid_pairs[pair.id] = pair
