"""The long runs against the server. Several rows need the same ones, so each is made once."""

import json
import random
from functools import cache

from scripts.benchmark.bench import Bench, Run, Served
from scripts.benchmark.checks import require, require_equal
from scripts.benchmark.clients.replay import Recording
from scripts.benchmark.model import ModelName

CONCURRENCIES = LOW, HIGH = 32, 256
PEER_CLIENTS = {"inspect_task": "Inspect", "bare_sdk": "bare SDK loop", "bare_aiohttp": "bare aiohttp"}


@cache
def standard_run(bench: Bench, model: ModelName, concurrency: int, *, share: bool) -> tuple[Run, Served]:
    run, served = bench.serve_episem(model, concurrency, *bench.standard, *(() if share else ("--no-share",)))
    require(share or run.usage["shared"] == 0, "a run with --no-share shared requests")
    require(run.verdicts() == _baseline(bench).verdicts(), f"the verdicts of {model} are not those of baseline/careful")
    return run, served


@cache
def peer_run(bench: Bench, client: str, concurrency: int) -> Served:
    episodes = bench.sizes.inspect_episodes if client == "inspect_task" else bench.sizes.bare_episodes
    return bench.serve_peer(client, concurrency, recordings(bench, episodes))


def recordings(bench: Bench, number: int) -> list[Recording]:
    """Drawn at random from a standard run, so that they are as long as ours on average."""
    return [_recording(line) for line in random.Random(0).sample(_transcripts(bench), number)]


@cache
def _baseline(bench: Bench) -> Run:
    return bench.run("--model", "baseline/careful", *bench.standard)


@cache
def _transcripts(bench: Bench) -> list[str]:
    run, _ = standard_run(bench, "one-call-a-turn", HIGH, share=False)
    lines = bench.episem("export", run.folder, "--format", "chat")[0].splitlines()
    require_equal("transcripts", len(lines), run.episodes)
    return lines


def _recording(line: str) -> Recording:
    transcript = json.loads(line)
    system, request, *turns = transcript["messages"]
    return Recording(
        system=system["content"],
        request=request["content"],
        tools=transcript["tools"],
        calls=[call["function"]["name"] for message in turns for call in message.get("tool_calls", ())],
        replies=[message["content"] for message in turns if message["role"] == "tool"],
    )
