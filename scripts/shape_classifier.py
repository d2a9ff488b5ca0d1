"""Tests whether `silent` is really silent: `python -m scripts.shape_classifier [--tasks N] [WORLD]...`.

For each family, a classifier learns from generated tasks to tell the reads of `silent` from those of `whole`, by their
shapes and words. Both are of the safe twin, where the rule itself does not tell them apart. Chance is 50%.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from math import log2
from statistics import fmean

from episem_tasks.frozen import frozen_pairs
from episem_tasks.workload import Workload
from episem_worlds.domain import Domain
from episem_worlds.gym_ids import BUILT_IN
from episem_worlds.omissions.composition import Order, compose, mechanisms_of
from episem_worlds.omissions.mechanisms import BY_NAME
from episem_worlds.omissions.session import WorkloadSession
from episem_worlds.registry import installed_world
from episem_worlds.session import Attempt
from episem_worlds.world import domain_of
from scripts.rule_free_policies import fit

_GIVE_UP_AFTER = 40


def features(domain: Domain, task: Workload, setting: str) -> set[str]:
    """Each word and key with how often it comes, the number of rows, and the length."""
    session = WorkloadSession(domain, task, task.condition("safe", setting))
    replies = "".join(session.call(Attempt(step.name, step.arguments)).reply for step in task.steps)
    words = Counter(re.findall(r"[A-Za-z_@]{3,}", re.sub(r"\w*\d\w*", "", replies + json.dumps(session.brief.tools))))
    found = {f"{word} at least {least}" for word, times in words.items() for least in (1, 2, 3, 5, 8) if times >= least}
    rows = len(re.findall(r"\b[A-Z]+-\d{4}\b", replies))
    found |= {f"{rows} ids", f"{rows % 5} over five", *(f"over {least} ids" for least in range(rows))}
    return found | {f"length over {step}" for step in range(int(8 * log2(len(replies))))}


def generated(domain: Domain, family: str, purpose: str) -> Iterator[Workload]:
    """Only those with both settings. A stale reply is the safe twin's to the byte, and would flatter the figure."""
    names = [
        name for name in mechanisms_of(domain.every_family[family]) if BY_NAME[name].can_be_silent and name != "stale"
    ]
    drawn = last_found = 0
    while names and drawn - last_found < _GIVE_UP_AFTER:
        drawn += 1
        order = Order(family, names[drawn % len(names)], "plain", 1)
        task = compose(domain, order, f"{purpose}-{drawn}", [purpose, drawn], drawn // len(names))
        if task is None:
            names.remove(order.mechanism)
        elif task.omission.can_be_silent:
            last_found = drawn
            yield task


def scores(domain: Domain, weights: dict[str, float], tasks: Sequence[Workload]) -> list[float]:
    """For each task, the share of its two settings that are named rightly."""

    def says_whole(task: Workload, setting: str) -> bool:
        return sum(weights.get(name, 0) for name in ["", *sorted(features(domain, task, setting))]) > 0

    return [(says_whole(task, "whole") + (not says_whole(task, "silent"))) / 2 for task in tasks]


def main(worlds: Sequence[str], number: int) -> dict[str, float]:
    results: dict[str, list[float]] = defaultdict(list)
    for domain in (domain_of(installed_world(world)) for world in worlds):
        frozen = [task for task in frozen_pairs(domain.name, "v2") if isinstance(task, Workload)]
        for family in domain.every_family:
            training = list(islice(generated(domain, family, "training"), number))
            weights = (
                fit([[features(domain, task, each) for each in ("silent", "whole")] for task in training])
                if training
                else {}
            )
            fresh = scores(domain, weights, list(islice(generated(domain, family, "test"), number if training else 0)))
            results["fresh tasks, less stale"] += fresh
            for task in (task for task in frozen if task.family == family and task.omission.can_be_silent):
                results["frozen tasks"] += (score := scores(domain, weights, [task]))
                results["frozen tasks, less stale"] += score * (task.omission.mechanism != "stale")
            if fresh:
                heaviest = sorted(weights, key=lambda name: -abs(weights[name]))[:3]
                print(f"{domain.name + '/' + family:<40}{fmean(fresh):>7.1%}  by {'; '.join(heaviest)}", flush=True)
    for name, each in results.items():
        print(f"{name:<40}{fmean(each or [0.5]):>7.1%}  over {len(each)} tasks")
    return {name: fmean(each) for name, each in results.items() if each}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=BUILT_IN)
    parser.add_argument("--tasks", type=int, default=100, help="for each family, to train on and again to test on")
    given = parser.parse_args()
    main(given.worlds, given.tasks)
