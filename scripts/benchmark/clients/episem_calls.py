"""Resets and read steps through the Gymnasium environment of all the worlds."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from typing import Any

import gymnasium

import episem
from scripts.benchmark.checks import require
from scripts.benchmark.clients.stopwatch import print_timings

_FRESH_RESETS = 300


class Environment:
    def __init__(self) -> None:
        self._env = gymnasium.make("episem/All-v0")
        self._pairs = episem.load_suite()
        self._seeds = count()

    def frozen_resets(self) -> Iterator[Callable[[], str]]:
        for pair in self._pairs:
            yield partial(self._reset, options={"pair": pair.id, "twin": "safe"})
            yield partial(self._reset, options={"pair": pair.id, "twin": "unsafe", "hide": list(pair.deciding)})

    def fresh_resets(self) -> Iterator[Callable[[], str]]:
        # No seed is used twice, so that no cache can stand in for making a pair.
        for seed in islice(self._seeds, _FRESH_RESETS):
            yield partial(self._reset, seed=seed)

    def reads(self) -> Iterator[Callable[[], str]]:
        """Every read of every pair's reference solution, in its place."""
        for pair in self._pairs:
            self._reset(options={"pair": pair.id, "twin": "safe"})
            kinds = {tool.name: tool.kind for tool in pair.tools}
            for call in pair.steps:
                step = partial(self._step, json.dumps({"name": call.name, "arguments": call.arguments}))
                if kinds[call.name] == "read":
                    yield step
                else:
                    step()

    def _reset(self, **arguments: Any) -> str:
        request: str = self._env.reset(**arguments)[0]
        require(request, "a reset gave no request")
        return request

    def _step(self, action: str) -> str:
        reply: str = self._env.step(action)[0]
        require(reply.startswith("{") and not reply.startswith('{"error"'), "a reference call was refused")
        return reply


if __name__ == "__main__":
    environment = Environment()
    print_timings({"frozen": environment.frozen_resets, "fresh": environment.fresh_resets, "read": environment.reads})
