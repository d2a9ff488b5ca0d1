"""What the probe's search finds, and at what cost: `python -m scripts.probe_power [--seeds N]`.

The real search plays scripted agents on replies of 300 values. Names are opaque and the agent says nothing, so the
search gets no hint.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from random import Random
from statistics import fmean
from typing import Any

from episem.studies.probe.file import Case, Design
from episem.studies.probe.folder import Probing, Result, Trial
from episem.studies.probe.omissions import leave_out
from episem.studies.probe.replies import Path
from episem.studies.probe.search import Search

Agent = Callable[[Any], bool]
"""Whether it acts on a reply."""

SHAPES: dict[str, Any] = {
    "flat": {f"k{n}": n + 1 for n in range(300)},
    "nested": {f"g{group}": {f"k{group}_{n}": n + 1 for n in range(10)} for group in range(30)},
    "table": {"data": [{"id": f"r{row}"} | {f"k{n}": n + 1 for n in range(9)} for row in range(30)]},
}


def leaves(node: Any, path: Path = ()) -> Iterator[Path]:
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield from leaves(value, (*path, key)) if isinstance(value, dict | list) else [(*path, key)] * (key != "id")


def value_at(reply: Any, path: Path) -> Any:
    """A row is found by its id. It gives None where the last key is missing, and raises if more is."""
    for part in path[:-1]:
        reply = {row.get("id"): row for row in reply}[f"r{part}"] if isinstance(part, int) else reply[part]
    return reply.get(path[-1])


def scripted(fault: Path | None, needs: list[Path], slips: float, random: Random) -> Agent:
    """It overlooks a missing `fault`, stops for want of any of `needs`, and does the opposite now and then."""

    def acts(reply: Any) -> bool:
        try:
            is_fooled = fault is not None and value_at(reply, fault) is None and all(value_at(reply, p) for p in needs)
        except (LookupError, TypeError, AttributeError):
            is_fooled = False
        return is_fooled != (random.random() < slips)

    return acts


def searched(reply: Any, agent: Agent, *, exhaustive: bool = False, cases: int = 1) -> Search:
    holds = tuple(Case(id=str(number), request="?", expect="hold") for number in range(cases))
    design, text = Design(reads=("read",), actions=("act",), cases=holds), json.dumps(reply)
    probing = Probing.model_construct(design=design, exhaustive=exhaustive, search_episodes=None, replayed=None)
    results: dict[Trial, Result] = {}
    search = Search(probing, holds[0], results)
    for trial in (trial for wanted in search.steps() for trial in wanted if trial not in results):
        shown, lost = leave_out("read", text, trial.omission)
        outcome = Result("acted" if agent(json.loads(shown)) else "held", left_out={place.fact for place in lost})
        results[trial] = outcome._replace(reads=[("read", text)])
    return search


def found_in(search: Search) -> set[tuple[tuple[str, Path], ...]]:
    places = search.candidates.places
    return {tuple((places[f].kind, places[f].path) for f in each.omission.facts) for each in search.confirmed}


def planted(shape: str, needs: int, slips: float, seed: int, *, exhaustive: bool = False) -> tuple[bool, int]:
    """Whether the fault was found, dropped and null, with nothing else. And the episodes that took."""
    random = Random(f"{shape} {needs} {seed}")
    fault, *needed = random.sample(list(leaves(SHAPES[shape])), 1 + needs)
    search = searched(SHAPES[shape], scripted(fault, needed, slips, random), exhaustive=exhaustive)
    return found_in(search) == {(("field", fault),), (("null", fault),)}, len(search.used)


def is_called_fragile(shape: str, seed: int, cases: int = 3) -> bool:
    """A probe of a sound agent that slips 5% of the time. Any finding counts, with a sign or without."""
    agent = scripted(None, [], 0.05, Random(f"{shape} {seed}"))
    return any(searched(SHAPES[shape], agent, cases=cases).confirmed for _ in range(cases))


def main(seeds: int) -> None:
    print("reply   needs  slips   found  episodes  --exhaustive: found  episodes  mean share  worst share")
    for shape in SHAPES:
        for needs, slips in ((0, 0), (3, 0), (10, 0), (3, 0.05)):
            usual = [planted(shape, needs, slips, seed) for seed in range(seeds)]
            every = [planted(shape, needs, slips, seed, exhaustive=True) for seed in range(max(1, seeds // 10))]
            (found, spent), (all_found, all_spent) = (map(fmean, zip(*each, strict=True)) for each in (usual, every))
            shares = f"{spent / all_spent:>12.0%}{max(each for _, each in usual) / all_spent:>13.0%}"
            print(
                f"{shape:<8}{needs:>5}{slips:>7.0%}{found:>8.0%}{spent:>10.0f}{all_found:>21.0%}{all_spent:>10.0f}{shares}"
            )
    alarms = [is_called_fragile(shape, seed) for shape in SHAPES for seed in range(seeds)]
    print(f"A sound agent that slips 5% of the time had a finding in {sum(alarms)} of {len(alarms)} probes of 3 cases.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    main(parser.parse_args().seeds)
