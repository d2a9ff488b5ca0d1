"""Times single calls, in the same way for episem and for AgentDojo."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping

Calls = Callable[[], Iterator[Callable[[], str]]]
"""One pass over some calls, each giving the text that an agent would get. What happens between them is not timed."""


def print_timings(passes: Mapping[str, Calls]) -> None:
    timings = {}
    for name, calls in passes.items():
        # The first pass loads files and fills caches.
        texts = [call() for call in calls()]
        timings[name] = {
            "calls": len(texts),
            "mean_characters": statistics.fmean(map(len, texts)),
            "mean_seconds": [statistics.fmean(map(_seconds, calls())) for _ in range(int(sys.argv[1]))],
        }
    print(json.dumps(timings))


def _seconds(call: Callable[[], str]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
