"""From a run's set-up to the agent that plays it. It is plain data, so that a worker can be sent it."""

from collections.abc import Callable
from dataclasses import dataclass

from episem.agents import baselines
from episem.agents.base import Agent
from episem.budget import Budget
from episem.endpoint.connection import Connection
from episem.folder.manifest import Settings
from episem.options import Options


@dataclass(frozen=True)
class SetUp:
    options: Options
    settings: Settings
    connection: Connection | None
    adaptations: tuple[str, ...]
    worked_before: bool

    def agent(
        self, budget: Budget, notice: Callable[[str], None], on_adapt: Callable[[tuple[str, ...]], None]
    ) -> Agent:
        if self.connection is None:
            return baselines.Baseline(self.options.model, self.settings.protocol)
        # Late, because a baseline needs no HTTP client.
        from episem.agents.model import ModelAgent
        from episem.endpoint.client import Client

        client = Client(
            self.connection, self.options, notice, self.adaptations, on_adapt, worked_before=self.worked_before
        )
        return ModelAgent(
            self.connection.endpoint, client, budget, share=self.settings.share, concurrency=self.options.concurrency
        )
