"""Workers as Ray actors."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from episem.runner.workers.worker import Briefing, News, Orders, Worker, WorkerLostError
from episem_tasks.errors import EpisemError, shorten

PLACEMENT_SECONDS = 300

_REACH_OTHER_MACHINES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"


@contextmanager
def cluster(address: str | bool) -> Iterator[int]:
    """Joins or starts Ray, and gives the number of its free CPUs. A Ray that the caller started is left running."""
    with ExitStack() as stack:
        if "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
            stack.enter_context(_connected(address if isinstance(address, str) else os.environ.get("RAY_ADDRESS")))
        import ray

        yield max(1, int(ray.available_resources().get("CPU", 1)))


@contextmanager
def _connected(address: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        if address in (None, "", "local"):
            address = "local"
            stack.enter_context(_kept_on_loopback())
        import ray

        stack.callback(ray.shutdown)
        try:
            ray.init(address=address, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:
            raise EpisemError(f"Cannot reach Ray at {address}: {shorten(str(error), 300)}") from None
        yield


@contextmanager
def _kept_on_loopback() -> Iterator[None]:
    """Left to itself, Ray listens on every interface and asks cloud metadata services where it is."""
    if "ray" in sys.modules and os.environ.get(_REACH_OTHER_MACHINES) != "0":
        raise EpisemError("Ray is imported already, too early for episem to keep it on loopback. Call ray.init first.")
    # Ray reads this once, when it is imported, so it stays set.
    os.environ[_REACH_OTHER_MACHINES] = "0"
    with TemporaryDirectory() as home, patch.dict(os.environ, HOME=home, USERPROFILE=home, RAY_USAGE_STATS_ENABLED="0"):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield


class EpisemWorker:
    """Ray would run `Worker` itself inside an event loop, because it has a coroutine among its methods."""

    def __init__(self, briefing: Briefing) -> None:
        self._worker = Worker(briefing)

    def exchange(self, orders: Orders) -> News:
        return self._worker.exchange(orders)


class RayWorker:
    def __init__(self, briefing: Briefing) -> None:
        import ray

        self._actor: Any = ray.remote(EpisemWorker).options(num_cpus=1, scheduling_strategy="SPREAD").remote(briefing)

    def exchange(self, orders: Orders) -> News:
        import ray

        try:
            answer: ray.ObjectRef[News] = self._actor.exchange.remote(orders)
            return ray.get(answer, timeout=PLACEMENT_SECONDS)
        except ray.exceptions.GetTimeoutError:
            raise WorkerLostError(
                f"no answer in {PLACEMENT_SECONDS} seconds; the cluster may have no free CPU"
            ) from None
        except ray.exceptions.RayError as error:
            words = repr(error.cause) if isinstance(error, ray.exceptions.RayTaskError) else str(error)
            raise WorkerLostError(shorten(words.strip().rpartition("\n")[2], 200)) from None

    def close(self) -> None:
        import ray

        ray.kill(self._actor)
