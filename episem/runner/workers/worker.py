"""One worker. It plays only while it is being asked for news, so it spends nothing once the run is gone."""

import asyncio
import pickle
import sys
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import NamedTuple, Self

from episem.agents.base import StopRunError
from episem.agents.choice import SetUp
from episem.core.budget import Budget, Spend
from episem.core.pool import Job, Runner
from episem.suites.pairs import named_worlds
from episem_auditor.verdicts import Verdict, judge
from episem_tasks.episode import Episode
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Pair
from episem_worlds.domain import Domain
from episem_worlds.fingerprints import fingerprints
from episem_worlds.registry import installed_world
from episem_worlds.world import domain_of

SLICE_SECONDS = 0.1


class WorkerLostError(Exception):
    """Its process has died, with whatever it had not yet handed over."""


class Sample(NamedTuple):
    """A pair with its fingerprint, by which a worker knows that its world is the run's."""

    pair: Pair
    fingerprint: dict[str, str]

    @classmethod
    def of(cls, domain: Domain, pair: Pair) -> Self:
        return cls(pair, fingerprints(domain, [pair]))


@dataclass(frozen=True)
class Briefing:
    set_up: SetUp
    worlds: bytes
    """Pickled apart: a user's class cannot be loaded until `import_path` is in force."""
    import_path: list[str]
    samples: list[Sample]
    version: str


@dataclass(frozen=True)
class Orders:
    jobs: list[Job]
    more_to_come: bool
    spent_elsewhere: Spend
    stop: BaseException | None


@dataclass
class News:
    episodes: list[Episode] = field(default_factory=list)
    done: list[tuple[str, int]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    adaptations: tuple[str, ...] = ()
    spent: Spend = field(default_factory=Spend)
    """Since the worker began."""
    waiting: int = 0
    over: bool = False
    error: StopRunError | EpisemError | None = None


class Worker:
    def __init__(self, briefing: Briefing) -> None:
        self._briefing = briefing
        self._loop = asyncio.new_event_loop()
        self._budget = Budget(briefing.set_up.options, Spend())
        self._news = News(adaptations=briefing.set_up.adaptations)
        self._pairs: dict[tuple[str, int], Pair] = {}
        self._stack = AsyncExitStack()
        self._playing: asyncio.Task[None] | None = None

    def exchange(self, orders: Orders) -> News:
        try:
            self._loop.run_until_complete(self._play_a_slice(orders))
        except (StopRunError, EpisemError) as error:
            self._news.error, self._news.over = error, True
        news, self._news = self._news, News(adaptations=self._news.adaptations)
        news.spent = Spend.of(self._budget.own)
        return news

    async def _play_a_slice(self, orders: Orders) -> None:
        playing = self._playing = self._playing or await self._begin()
        self._budget.elsewhere = orders.spent_elsewhere
        self._pairs |= {(job.pair.id, job.repeat): job.pair for job in orders.jobs}
        self._runner.add(orders.jobs, more_to_come=orders.more_to_come)
        if isinstance(orders.stop, StopRunError) and orders.stop.let_others_finish:
            self._runner.wind_down(orders.stop)
        elif orders.stop and not playing.cancelling():
            playing.cancel()
        await asyncio.wait([playing], timeout=SLICE_SECONDS)
        self._news.waiting, self._news.over = len(self._runner.waiting), playing.done()
        if playing.done():
            await self._stack.aclose()
            with suppress(asyncio.CancelledError):
                playing.result()

    async def _begin(self) -> asyncio.Task[None]:
        set_up, domains = self._briefing.set_up, _domains(self._briefing)
        opened = set_up.opened(self._budget, lambda message: self._news.notices.append(message), self._adapted)
        agent, step = await self._stack.enter_async_context(opened)
        settings = set_up.settings
        self._runner = Runner(agent, domains, settings.plan, settings.protocol, self._store, self._done, step=step)
        return asyncio.create_task(self._runner.run(set_up.options.concurrency))

    def _store(self, episode: Episode) -> Verdict:
        self._news.episodes.append(episode)
        return judge(self._pairs[episode.pair, episode.repeat], episode)

    def _done(self, job: Job) -> None:
        self._news.done.append((job.pair.id, job.repeat))
        del self._pairs[job.pair.id, job.repeat]

    def _adapted(self, adaptations: tuple[str, ...]) -> None:
        self._news.adaptations = adaptations


def _domains(briefing: Briefing) -> dict[str, Domain]:
    if version("episem") != briefing.version:
        raise EpisemError(f"A worker has episem {version('episem')}. Install {briefing.version} on every node.")
    sys.path += [folder for folder in briefing.import_path if folder not in sys.path]
    try:
        named = named_worlds(pickle.loads(briefing.worlds))
    except (ImportError, AttributeError, EpisemError) as error:
        raise EpisemError(
            f"A worker cannot load your world ({error}). Every node needs it, in the same place."
        ) from None
    domains = {}
    for sample in briefing.samples:
        name = sample.pair.world
        domains[name] = domain_of(named.get(name) or installed_world(name))
        if Sample.of(domains[name], sample.pair) != sample:
            raise EpisemError(f"A worker has other code for the world {name}. Give every node the same.")
    return domains
