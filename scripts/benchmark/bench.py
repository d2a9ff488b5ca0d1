"""Runs episem and the peers, and checks that each did its work."""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from scripts.benchmark.checks import require, require_equal
from scripts.benchmark.clients.replay import Recording
from scripts.benchmark.loopback import Loopback
from scripts.benchmark.model import ModelName
from scripts.benchmark.processes import OUR_SOURCES, PEER_SOURCES, Cost, metered
from scripts.benchmark.server import Traffic
from scripts.benchmark.sizes import Sizes

# The wait grows with the concurrency, so that a client which spends less than this on a request fills every slot.
LATENCY_SECONDS_PER_SLOT = 0.002


@dataclass(frozen=True)
class Run:
    folder: Path
    pairs: int
    episodes: int
    cost: Cost
    usage: dict[str, Any]

    def verdicts(self) -> list[str]:
        return (self.folder / "verdicts.jsonl").read_text(encoding="utf-8").splitlines()


@dataclass(frozen=True)
class Served:
    """A run of any client against the loopback server."""

    episodes: int
    cost: Cost
    traffic: Traffic


@dataclass(frozen=True)
class Bench:
    sizes: Sizes
    scratch: Path
    peers: Path
    server: Loopback

    @property
    def standard(self) -> tuple[object, ...]:
        """The flags of a standard run."""
        return ("--plan", "standard", *(("--limit", self.sizes.pairs) if self.sizes.pairs else ()))

    def python(self, *arguments: object) -> tuple[str, Cost]:
        return metered([sys.executable, *arguments], self.scratch, OUR_SOURCES)

    def episem(self, *arguments: object) -> tuple[str, Cost]:
        return self.python("-m", "episem", *arguments)

    def peer(self, program: str, *arguments: object) -> tuple[str, Cost]:
        return metered([self.peers / "bin" / program, *arguments], self.scratch, PEER_SOURCES)

    def run(self, *flags: object, folder: Path | None = None) -> Run:
        folder = folder or Path(mkdtemp(dir=self.scratch))
        return self._scored(folder, "run", *flags, "--out", folder)

    def audit(self, folder: Path) -> Run:
        return self._scored(folder, "audit", folder)

    def serve_episem(self, model: str, concurrency: int, *flags: object) -> tuple[Run, Served]:
        self.server.start_counting(LATENCY_SECONDS_PER_SLOT * concurrency)
        run = self.run("--model", model, "--base-url", self.server.url, "--concurrency", concurrency, *flags)
        traffic = self.server.traffic()
        require_equal("requests in report.json, against the server's count", run.usage["requests"], traffic.requests)
        return run, Served(run.episodes, run.cost, traffic)

    def serve_peer(self, client: str, concurrency: int, recordings: list[Recording]) -> Served:
        file = self.scratch / "recordings.jsonl"
        file.write_text("".join(json.dumps(asdict(each)) + "\n" for each in recordings), encoding="utf-8")
        self.server.start_counting(LATENCY_SECONDS_PER_SLOT * concurrency)
        model: ModelName = "one-call-a-turn"
        module = f"scripts.benchmark.clients.{client}"
        output, cost = self.peer("python", "-m", module, self.server.url, model, concurrency, file)
        traffic = self.server.traffic()
        require_equal(f"episodes that {client} played as recorded", output.strip(), str(len(recordings)))
        require_equal(f"requests from {client}", traffic.requests, sum(len(each.calls) for each in recordings))
        return Served(len(recordings), cost, traffic)

    def _scored(self, folder: Path, *arguments: object) -> Run:
        # From its output, so that an earlier command's report cannot pass for this one's.
        output, cost = self.episem(*arguments, "--json")
        report = json.loads(output)
        counts = report["counts"]
        require(report["complete"] and 0 < counts["scored"] == counts["planned"], f"an incomplete run: {counts}")
        require((folder / "report.html").is_file(), "a run wrote no page")
        return Run(folder, counts["pairs_scored"], counts["scored"], cost, report["usage"])
