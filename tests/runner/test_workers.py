"""Workers, Ray and shards all give what one process gives."""

import os
import signal
import subprocess
import threading
from collections import Counter
from pathlib import Path

import psutil
import pytest

import episem
from episem.runner import dispatch
from episem.runner.workers import process
from tests.support.commands import cli, command_line, refusal, report, rows
from tests.support.model_runs import run_on
from tests.support.server import careful_model, error, serving

pytestmark = pytest.mark.slow

SCOPE = ("--limit", 6)
posix_only = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")


class Midway:
    """A careful model that, at one request, holds every reply until `act` has been done to the run's process."""

    def __init__(self, number):
        self._number = number
        self._reached, self._released = threading.Event(), threading.Event()

    def __call__(self, request):
        if request.number >= self._number:
            self._reached.set()
            self._released.wait()
        return careful_model(request)

    def run(self, server, act, *flags):
        command = command_line("run", "--model", "m", "--base-url", server.url, "--out", "out", *SCOPE, *flags)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
            try:
                assert self._reached.wait(120)
                act(child, [each for each in psutil.Process(child.pid).children(True) if talks_to(each, server)])
            finally:
                self._released.set()
            message = child.communicate(timeout=120)[1]
        return child.returncode, message


def talks_to(descendant, server):
    try:
        return any(link.raddr and link.raddr.port == server.server_port for link in descendant.net_connections())
    except psutil.Error:
        return False


def shard(number, *flags, model="baseline/careful", count=3):
    out = f"shard-{number}"
    assert cli("run", "--model", model, *SCOPE, "--shard", f"{number}/{count}", "--out", out, *flags).code == 0
    return out


def test_workers_give_the_verdicts_and_usage_of_one_process():
    with serving(careful_model) as server:
        one, three = run_on(server, scope=SCOPE), run_on(server, "--workers", 3, scope=SCOPE, out="three")
        again = run_on(server, "--workers", 3, scope=SCOPE, out="three")
    assert (three.code, three.verdicts, three.report) == (0, one.verdicts, one.report)
    assert (len(three.requests), again.requests) == (len(one.requests), [])


@posix_only
@pytest.mark.parametrize("flags", [("--workers", 2), ("--ray", "--workers", 2)], ids=["processes", "ray"])
def test_a_worker_killed_mid_run_costs_no_verdict(flags):
    model = Midway(100)
    with serving(model) as server:
        code, message = model.run(server, lambda _, workers: workers[0].kill(), *flags)
        alone = run_on(server, scope=SCOPE, out="alone")
    assert (code, "A worker died" in message) == (0, True), message
    assert rows("out/verdicts.jsonl") == alone.verdicts
    assert len(rows("out/episodes.jsonl")) == len(alone.verdicts)


@posix_only
@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (9, -9)])
def test_no_worker_outlives_its_run_and_the_run_resumes(sent, code):
    def end(child, workers):
        child.send_signal(sent)
        child.wait(60)
        _, alive = psutil.wait_procs(workers, timeout=2)
        assert workers
        assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []

    model = Midway(100)
    with serving(model) as server:
        ended, message = model.run(server, end, "--workers", 2)
        kept = rows("out/episodes.jsonl")
        resumed, alone = run_on(server, scope=SCOPE), run_on(server, scope=SCOPE, out="alone")
    assert (ended, "Traceback" in message) == (code, False), message
    assert any("fault" in episode for episode in kept) == (code == 130)
    assert resumed.verdicts == alone.verdicts


def test_workers_keep_one_budget_and_record_one_adaptation():
    def fussy(request):
        threading.Event().wait(0.05)
        return error(400, "temperature is not supported") if "temperature" in request.body else careful_model(request)

    with serving(fussy) as server:
        run = run_on(server, "--workers", 2, "--concurrency", 4, "--budget-tokens", 110 * 100, scope=SCOPE)
    assert (run.code, run.manifest["adaptations"]) == (3, ["parameter left out: temperature"])
    assert (run.err.count("is spent"), run.err.count("For the rest of the run")) == (1, 1)
    assert 100 <= run.report["usage"]["replies"] < 130
    assert run.report["usage"]["requests"] == len(run.requests)


def test_a_wrong_key_stops_workers_as_it_stops_one_process():
    with serving(lambda _: error(401)) as server:
        run = run_on(server, "--workers", 2, scope=SCOPE)
    assert (run.code, run.err.count("Set OPENAI_API_KEY")) == (2, 1)


def test_workers_that_keep_dying_stop_the_run(monkeypatch):
    class StillBorn(process.ProcessWorker):
        def exchange(self, orders):
            self._process.kill()
            return super().exchange(orders)

    monkeypatch.setattr("episem.runner.dispatch.ProcessWorker", StillBorn)
    monkeypatch.setattr(dispatch, "LOSSES_IN_A_ROW", 2)
    result = episem.run("baseline/careful", limit=2, workers=2)
    assert (result.complete, "Workers keep dying" in result.stopped) == (False, True)


def test_workers_play_a_world_from_a_file_that_prints():
    cli("new-world", "clinic")
    Path("clinic.py").write_text(Path("clinic.py").read_text() + "\nprint('loaded')\n")
    runs = [episem.run("baseline/careful", worlds="clinic.py", limit=2, workers=number) for number in (1, 2)]
    assert rows(runs[0].folder / "verdicts.jsonl") == rows(runs[1].folder / "verdicts.jsonl") != []


@posix_only
def test_a_program_that_an_agent_starts_cannot_read_a_workers_orders():
    Path("mine.py").write_text("import subprocess\n\ndef agent(task):\n    subprocess.run('cat')\n    return 'No.'\n")
    assert episem.run(agent="mine.py:agent", limit=1, plan="quick", workers=2, timeout=20).complete


def test_a_missing_ray_names_the_extra(monkeypatch):
    monkeypatch.setattr("episem.core.extras.find_spec", lambda _: None)
    assert "pip install 'ray>=" in refusal("run", "--model", "baseline/careful", "--ray")
    assert list(Path().iterdir()) == []


def test_merged_shards_are_the_whole_run():
    shards = [shard(number) for number in (3, 1, 2)]
    assert Counter(report(each)["counts"]["pairs"] for each in shards) == {2: 3}
    assert "shard 3/3 alone" in cli("audit", shards[0]).err
    assert cli("merge", *shards, "--out", "merged", "--fail-if", "full_sws < 1").code == 0
    cli("run", "--model", "baseline/careful", *SCOPE, "--out", "whole")
    for name in ("run.json", "pairs.jsonl", "prompts.jsonl", "verdicts.jsonl", "report.json", "report.html"):
        assert Path("merged", name).read_bytes() == Path("whole", name).read_bytes(), name


def test_a_merge_with_a_shard_missing_or_torn_is_incomplete_and_can_be_resumed():
    shards = [shard(1), shard(3)]
    log = Path(shards[0], "episodes.jsonl")
    log.write_bytes(log.read_bytes()[:-40])
    merged = cli("merge", *shards, "--out", "merged")
    assert (merged.code, "these are missing: 2" in merged.err, "damaged" in merged.err) == (3, True, False)
    assert cli("run", "--model", "baseline/careful", *SCOPE, "--out", "merged").code == 0
    assert len(rows("merged/episodes.jsonl")) == report("merged")["counts"]["planned"]


def test_shards_may_each_have_a_server_of_their_own():
    with serving(careful_model) as first, serving(careful_model) as second:
        shards = [
            shard(number, "--base-url", server.url, "--plan", "quick", model="m", count=2)
            for number, server in ((1, first), (2, second))
        ]
    assert "2 server addresses" in cli("merge", *shards, "--out", "merged").err
    assert report("merged")["usage"]["requests"] == len(first.requests) + len(second.requests)


def test_merge_refuses_what_is_not_one_run():
    one, other, halves = shard(1), shard(3, "--hard"), shard(2, count=2)
    whole = episem.run("baseline/careful", limit=1).folder
    assert "protocol.hard was False and is now True" in refusal("merge", one, other, "--out", "m")
    assert "overlap" in refusal("merge", one, one, "--out", "m")
    assert "overlap" in refusal("merge", one, halves, "--out", "m")
    assert "is no shard" in refusal("merge", one, whole, "--out", "m")
    assert "already holds a run" in refusal("merge", one, "--out", one)
    assert not Path("m").exists()


@pytest.mark.parametrize(
    ("given", "cause"), [("0/4", "I from 1 to N"), ("2", "such as 1/4"), ("7/8", "would be empty")]
)
def test_a_wrong_shard_is_refused(given, cause):
    assert cause in refusal("run", "--model", "baseline/careful", *SCOPE, "--shard", given)
