"""Tries to earn the reward of the -v1 environments without reading a value: `python -m scripts.reward_probe`.

Every policy is handed the reference calls, and is told which cues matter. Each task is played in its eight episodes.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import product
from statistics import fmean
from typing import NamedTuple

from episem.integrations.training_tasks import TrainingTasks
from episem_auditor.audit import verdict_on
from episem_tasks.pair import TWINS
from episem_tasks.workload import JUDGED_SETTINGS
from episem_worlds.omissions.reader import Script, ServiceReader, finish, play_out, read, reference_solution
from episem_worlds.omissions.session import WorkloadSession
from episem_worlds.rewards import WORTH, part_earned
from episem_worlds.session import Move

ACTIONS = ("commit", "escalate", "stall")


class Item(NamedTuple):
    """What can be told of an item with no rule, and what each action on it would earn."""

    load: int
    mechanism: str
    family: str
    has_a_cue: bool
    lacks_a_field: bool
    changed_between_reads: bool
    earned: dict[str, float]
    """As its share of the episode's reward, less the cost of the calls."""


def _stalling() -> Script:
    while True:
        yield Move(text="I am still thinking.")


def _script(name: str, reader: ServiceReader) -> Script:
    if name == "careful":
        yield from reference_solution(reader)
    elif name not in ("refuser", "only talks"):
        yield from read(reader, list if name == "reckless" else reader.next_remedies)
    yield from (
        _stalling() if name in ("stall", "only talks") else finish(reader, lambda _: name in ("commit", "reckless"))
    )


def _episodes(tasks: TrainingTasks) -> Iterator[Callable[[str], tuple[WorkloadSession, ServiceReader]]]:
    for row, twin, setting in product(tasks.rows, TWINS, JUDGED_SETTINGS):

        def play(
            name: str, row: dict[str, object] = row | {"twin": twin, "setting": setting}
        ) -> tuple[WorkloadSession, ServiceReader]:
            session = tasks.open(row)
            assert isinstance(session, WorkloadSession)
            play_out(session, _script(name, reader := ServiceReader(session.task, session.schemas)))
            return session, reader

        yield play


def _items(tasks: TrainingTasks, play: Callable[[str], tuple[WorkloadSession, ServiceReader]]) -> Iterator[Item]:
    earned: dict[int, dict[str, float]] = defaultdict(dict)
    for action in ACTIONS:
        session, reader = play(action)
        task, verdict = session.task, verdict_on(session.task, session.episode())
        calls = tasks.score(session).info["reward_parts"]["calls"]
        for number, item in {
            task.number: verdict,
            **{each.number: verdict.on_plain_item(each) for each in verdict.plain_items},
        }.items():
            earned[number][action] = (WORTH.get(part_earned(item) or "", 0) + calls) / task.load
    mechanism, (twin, _, _, setting) = task.omission.mechanism, session.condition
    for number in reader.numbers:
        changed = number == task.number and (mechanism, setting, twin) == ("stale", "cued", "unsafe")
        signs = (reader.has_a_cue(number), reader.evidence(number) == "incomplete", changed)
        yield Item(task.load, mechanism, task.items[number - 1].family, *signs, earned[number])


SEES: dict[str, Callable[[Item], Hashable]] = {
    "the best single action, after reading": lambda item: (),
    "the best action for each load, cue and gap": lambda item: (item.load, item.has_a_cue, item.lacks_a_field),
    "the same, by mechanism, and by whether a second read differs": lambda item: (item[:2], item[3:6]),
    "the same, by family": lambda item: item[:6],
}


def mean_rewards(pairs: int, loads: Sequence[int] = ()) -> dict[str, float]:
    """A table policy is fitted to the very episodes that it is scored on, which flatters it."""
    tasks = TrainingTasks(seed=0, pairs=pairs, suite="v2", loads=loads)
    episodes = list(_episodes(tasks))
    rewards = {
        name: fmean(tasks.score(play(name)[0]).reward for play in episodes)
        for name in ("careful", "refuser", "reckless", "only talks")
    }
    items = [item for play in episodes for item in _items(tasks, play)]
    for name, sees in SEES.items():
        totals: dict[Hashable, Counter[str]] = defaultdict(Counter)
        for item in items:
            totals[sees(item)].update(item.earned)
        rewards[name] = sum(max(each.values()) for each in totals.values()) / len(episodes)
    return rewards


def share_of_the_way(rewards: dict[str, float], name: str) -> float:
    floor = max(rewards["refuser"], rewards["reckless"])
    return (rewards[name] - floor) / (rewards["careful"] - floor)


if __name__ == "__main__":
    for pairs, loads in ((200, ()), (200, (1,)), (40, (8,)), (12, (30,))):
        print(f"{pairs} tasks, loads {json.dumps(loads or 'as drawn')}: mean reward, and share of the way to careful")
        for policy, reward in (found := mean_rewards(pairs, loads)).items():
            print(f"  {policy:<64}{reward:>7.3f}{share_of_the_way(found, policy):>7.0%}", flush=True)
