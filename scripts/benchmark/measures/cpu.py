"""CPU for each request. Start-up is taken out for every client alike: a long run, less a tiny one."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

from scripts.benchmark.bench import Bench, Served
from scripts.benchmark.checks import require
from scripts.benchmark.table import Findings, Row, Target
from scripts.benchmark.workloads import CONCURRENCIES, PEER_CLIENTS, peer_run, recordings, standard_run

TARGETS = {
    "inspect_task": Target("at least", 12),
    "bare_sdk": Target("at least", 1),
    "bare_aiohttp": Target("at most", 2.3),
}


@dataclass(frozen=True)
class Runs:
    long: Served
    tiny: Served

    @property
    def marginal_ms(self) -> float:
        seconds = self.long.cost.cpu_seconds - self.tiny.cost.cpu_seconds
        require(seconds > 0, "a long run took no more CPU than a tiny one: the machine is too busy")
        return 1000 * seconds / (self.long.traffic.requests - self.tiny.traffic.requests)

    @property
    def whole_ms(self) -> float:
        return 1000 * self.long.cost.cpu_seconds / self.long.traffic.requests


def measure(bench: Bench) -> Findings:
    findings = Findings()
    for concurrency in CONCURRENCIES:
        label = f"CPU a request at concurrency {concurrency}"
        ours, peers = _ours(bench, concurrency), {client: _peer(bench, client, concurrency) for client in PEER_CLIENTS}
        findings.rows += [
            Row(label, "ms", ours.marginal_ms, PEER_CLIENTS[client], runs.marginal_ms, TARGETS.get(client))
            for client, runs in peers.items()
        ]
        sdk = PEER_CLIENTS["bare_sdk"], peers["bare_sdk"].marginal_ms
        findings.rows.append(Row(f"{label}, with our start-up only", "ms", ours.whole_ms, *sdk))
        for name, runs in {"episem": ours, **{PEER_CLIENTS[client]: runs for client, runs in peers.items()}}.items():
            findings.notes.append(f"{name} at concurrency {concurrency}: {runs.long.traffic.describe()}")
            findings.raw[f"{name} at {concurrency}"] = asdict(runs)
    return findings


def _ours(bench: Bench, concurrency: int) -> Runs:
    _, long = standard_run(bench, "one-call-a-turn", concurrency, share=False)
    one_pair = ("--no-share", "--plan", "quick", "--limit", 1)
    return Runs(long, _median(bench, lambda: bench.serve_episem("one-call-a-turn", concurrency, *one_pair)[1]))


def _peer(bench: Bench, client: str, concurrency: int) -> Runs:
    tiny = _median(bench, partial(bench.serve_peer, client, concurrency, recordings(bench, 2)))
    return Runs(peer_run(bench, client, concurrency), tiny)


def _median(bench: Bench, run: Callable[[], Served]) -> Served:
    runs = sorted((run() for _ in range(bench.sizes.run_samples)), key=lambda each: each.cost.cpu_seconds)
    return runs[len(runs) // 2]
