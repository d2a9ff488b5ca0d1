"""Chooses the kind and number of workers that the options ask for."""

import pickle
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from episem.agents.choice import SetUp
from episem.core import extras
from episem.core.settings import Options
from episem.core.user_code import portable
from episem.runner.episodes import Ledger
from episem.runner.workers import on_ray
from episem.runner.workers.coordinator import Crew
from episem.runner.workers.process import ProcessWorker
from episem.runner.workers.worker import Briefing, Sample
from episem.suites.pairs import Selection
from episem_tasks.errors import EpisemError


def require_possible(options: Options) -> None:
    if options.ray:
        extras.require("ray", "--ray")
    _portable_worlds(options)
    _portable(options)


async def play_with_workers(
    set_up: SetUp, selection: Selection, ledger: Ledger, on_adapt: Callable[[tuple[str, ...]], None]
) -> None:
    options, one_a_family = set_up.options, {pair.family_id: pair for pair in selection.pairs}
    briefing = Briefing(
        replace(set_up, options=_portable(options)),
        _portable_worlds(options),
        [str(Path(folder).resolve()) for folder in sys.path],
        [Sample.of(selection.domain(pair), pair) for pair in one_a_family.values()],
        version("episem"),
    )
    with on_ray.cluster(options.ray) if options.ray else nullcontext(1) as cpus:
        crew = Crew(on_ray.RayWorker if options.ray else ProcessWorker, briefing, ledger, on_adapt)
        await crew.run(options.workers or cpus)


def _portable_worlds(options: Options) -> bytes:
    for world in options.worlds:
        if isinstance(world, type) and (world.__module__ == "__main__" or "<locals>" in world.__qualname__):
            raise EpisemError(f"A worker cannot import {world.__name__}. Put it in a file, and give the file's path.")
    return pickle.dumps([Path(each).resolve() if str(each).endswith(".py") else each for each in options.worlds])


def _portable(options: Options) -> Options:
    return replace(options, worlds=(), agent=portable(options.agent, "agent"), guard=portable(options.guard, "guard"))
