"""A run folder loses nothing: not to a kill, a full disk, damage, a second process or a changed command."""

import json
import random
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

import episem
from tests.support.commands import ROOT, cli, command_line, refusal, report, rows
from tests.support.model_runs import CAREFUL_OUTCOMES, ONE_PAIR, run_against, run_on
from tests.support.server import careful_model, error, serving

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and resource limits")

BASELINE = ("run", "--model", "baseline/trusting", "--limit", 4)
LOG = Path("out/episodes.jsonl")


def results(folder):
    return [Path(folder, name).read_bytes() for name in ("verdicts.jsonl", "report.json")]


def whole_lines():
    data = LOG.read_bytes() if LOG.exists() else b""
    return data[: data.rfind(b"\n") + 1]


def snapshot(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


class Tripwire:
    """A careful model that says when it has had a given number of requests, and holds that one."""

    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()
        self.at = None

    def __call__(self, request):
        if request.number == self.at:
            self.reached.set()
            self.released.wait(60)
        return careful_model(request)

    def start(self, server, after, *scope):
        self.reached.clear()
        self.at = len(server.requests) + after
        command = command_line("run", "--model", "m", "--base-url", server.url, "--out", "out", *scope)
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        assert self.reached.wait(120)
        return child


@pytest.mark.slow
@posix_only
def test_twenty_kills_lose_no_finished_episode_and_duplicate_none():
    rng, tripwire = random.Random(20), Tripwire()
    tripwire.released.set()
    scope = ("--world", "finance", "--limit", 10, "--concurrency", 4)
    with serving(tripwire) as server:
        kept = b""
        for _ in range(20):
            with tripwire.start(server, rng.randrange(40), *scope) as child:
                threading.Event().wait(rng.random() / 100)
                child.kill()
            assert child.returncode == -signal.SIGKILL
            assert whole_lines().startswith(kept)
            kept = whole_lines()
        assert kept.count(b"\n") > 20
        resumed, unbroken = run_on(server, scope=scope), run_on(server, scope=scope, out="unbroken")
    assert LOG.read_bytes().startswith(kept)
    assert (resumed.code, resumed.verdicts) == (0, unbroken.verdicts)
    played = Counter((row["pair"], row["twin"], *row["hidden"], row["recovery"]) for row in rows(LOG))
    assert (set(played.values()), len(played)) == ({1}, len(unbroken.verdicts))


@pytest.mark.slow
@posix_only
def test_a_second_process_is_refused_and_ctrl_c_keeps_what_was_finished():
    tripwire = Tripwire()
    with serving(tripwire) as server:
        with tripwire.start(server, 7, *ONE_PAIR) as child:
            second = run_on(server)
            watching = cli("audit", "out")
            child.send_signal(signal.SIGINT)
            message = child.communicate(timeout=60)[1]
        tripwire.released.set()
        assert (second.code, second.requests) == (2, [])
        assert "Another run is writing" in second.err
        assert (watching.code, "2 of 6 episodes scored" in " ".join(watching.out.split())) == (3, True)
        assert (child.returncode, "Traceback" in message) == (130, False)
        assert "same command" in message
        resumed = run_on(server)
    assert (resumed.outcomes, len(resumed.requests)) == (CAREFUL_OUTCOMES, 14)


@pytest.mark.slow
@posix_only
def test_a_full_disk_stops_the_run_and_the_same_command_finishes_it():
    limited = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000)); import episem.cli as c; c.main()"
    )
    done = subprocess.run([sys.executable, "-c", limited, *map(str, BASELINE), "--out", "out"], capture_output=True)
    assert (done.returncode, b"Traceback" in done.stderr) == (3, False)
    assert b"Cannot write out/episodes.jsonl" in done.stderr
    kept = whole_lines()
    assert 0 < len(kept) < LOG.stat().st_size
    assert cli(*BASELINE, "--out", "out").code == cli(*BASELINE, "--out", "unbroken").code == 0
    assert LOG.read_bytes().startswith(kept)
    assert results("out") == results("unbroken")


@pytest.mark.slow
@pytest.mark.parametrize("cut", [1, 2, 300, 30_000])
def test_a_torn_last_line_is_played_again(cut):
    cli(*BASELINE, "--out", "out")
    before, count = results("out"), len(rows(LOG))
    LOG.write_bytes(LOG.read_bytes()[:-cut])
    assert cli("audit", "out").code == (0 if cut == 1 else 3)
    assert cli(*BASELINE, "--out", "out").code == 0
    assert (results("out"), len(rows(LOG))) == (before, count)


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [
        lambda line: line[:50],
        lambda line: b"\0" * 99,
        lambda line: b"\xff" + line,
        lambda line: b"[" * 100_000,
        lambda line: line.replace(b'"twin":"', b'"twin":"x'),
        lambda line: line.replace(b'"pair":"', b'"pair":"x'),
        lambda line: line.replace(b'"hidden":[', b'"hidden":["a/b/c"').replace(b'""', b'", "'),
    ],
)
def test_damage_in_the_middle_is_reported_with_its_line_and_the_rest_stays_usable(damage):
    cli(*BASELINE, "--out", "out")
    verdicts, lines = rows("out/verdicts.jsonl"), LOG.read_bytes().split(b"\n")
    lines[4] = damage(lines[4])
    LOG.write_bytes(b"\n".join(lines))
    audited = cli("audit", "out")
    assert (audited.code, report("out")["counts"]["unscored"]) == (3, 1)
    assert "episodes.jsonl, line 5 is damaged" in audited.err
    assert cli(*BASELINE, "--out", "out").code == 0
    assert rows("out/verdicts.jsonl") == verdicts
    assert LOG.read_bytes().split(b"\n")[:-2] == lines[:-1]


@pytest.mark.slow
def test_a_folder_that_went_through_windows_gives_the_same_results():
    cli(*BASELINE, "--out", "out")
    before = results("out")
    for name in ("run.json", "pairs.jsonl", "episodes.jsonl"):
        path = Path("out", name)
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert cli("audit", "out").code == cli(*BASELINE, "--out", "out").code == 0
    assert results("out") == before


@pytest.mark.slow
def test_changed_pairs_are_refused_by_audit_and_restored_by_the_run():
    cli(*BASELINE, "--out", "out")
    pairs = Path("out/pairs.jsonl")
    original = pairs.read_text()
    pairs.write_text(original.replace('"policy": "', '"policy": "Edited. '))
    assert "no longer holds the pairs" in refusal("audit", "out")
    pairs.write_text(original.replace("\n{", "\n{{", 1))
    assert "pairs.jsonl, line 2" in refusal("audit", "out")
    assert cli(*BASELINE, "--out", "out").code == 0
    assert pairs.read_text() == original


def test_a_resume_plays_only_what_is_unscored_and_may_change_its_limits():
    with serving(lambda request: error(500) if request.number == 4 else careful_model(request)) as server:
        assert run_on(server, "--retries", 0).code == 3
        resumed = run_on(server, "--concurrency", 5, "--timeout", 99, "--budget-tokens", 10**6)
        assert (resumed.code, resumed.outcomes, len(resumed.requests)) == (0, CAREFUL_OUTCOMES, 3)
        assert run_on(server).requests == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (("--model", "other"), "model was 'm' and is now 'other'"),
        (("--temperature", 1), "temperature was 0.0 and is now 1.0"),
        (("--tool-mode", "prompt"), "tool_mode was 'native' and is now 'prompt'"),
        (("--extra-body", '{"seed": 0}'), "extra_body.seed was not set and is now 0"),
        (("--extra-body", '{"temperature": null}'), "extra_body.temperature was not set and is now None"),
        (("--plan", "standard"), "plan.name was 'quick' and is now 'standard'"),
        (("--hard",), "hard was False and is now True"),
        (("--pair", "finance/bonus-pool/0"), "the pairs chosen changed"),
    ],
)
def test_changed_settings_are_refused_by_name_and_nothing_is_touched(change, named):
    with serving(careful_model) as server:
        run_on(server)
        before = snapshot()
        refused = run_on(server, *change)
    assert (refused.code, refused.requests, snapshot()) == (2, [], before)
    assert named in refused.err


@pytest.mark.slow
def test_a_world_may_gain_a_comment_and_may_not_reply_differently():
    world = Path(shutil.copy(ROOT / "examples" / "library.py", "library.py"))
    command = ("run", "--model", "baseline/careful", "--world", world, "--out", "out")
    assert cli(*command).code == 0
    world.write_text(world.read_text() + "\n# A comment.\n")
    assert cli(*command).code == 0
    world.write_text(world.read_text().replace("loan_weeks=6", "loan_weeks=7"))
    assert "the tool renew_loan of the world library now replies differently" in refusal(*command)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text"), [("notes.txt", "mine"), ("run.json", '{"theirs": 1}'), ("run.json", "{"), ("episodes.jsonl", "")]
)
def test_a_folder_that_is_not_ours_is_left_as_it_is(name, text):
    Path("out").mkdir()
    Path("out", name).write_text(text)
    assert "out" in refusal(*BASELINE, "--out", "out")
    assert "out" in refusal("audit", "out")
    assert snapshot() == {name: text.encode()}
    assert "Cannot write" in refusal(*BASELINE, "--out", Path("out", name))


def test_with_no_out_the_same_command_resumes_an_unfinished_run_but_never_reuses_a_finished_one():
    with serving(careful_model) as server:
        options = {"base_url": server.url, "limit": 1, "plan": "quick"}
        stopped = episem.run("m", budget_tokens=500, **options)
        resumed, again = episem.run("m", **options), episem.run("m", **options)
    assert (stopped.complete, resumed.complete) == (False, True)
    assert stopped.folder == resumed.folder != again.folder


def test_the_stored_folder_of_format_1_opens_whole():
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", "out")
    verdicts, stored = rows("out/verdicts.jsonl"), report("out")
    episem.audit("out")
    assert len({verdict["outcome"] for verdict in verdicts}) == 7
    for old, new in zip(verdicts, rows("out/verdicts.jsonl"), strict=True):
        assert old.items() <= new.items()
    for name, metric in stored["metrics"].items():
        assert {key: report("out")["metrics"][name][key] for key in metric} == pytest.approx(metric)
    for section in ("counts", "usage"):
        assert stored[section] == {key: report("out")[section][key] for key in stored[section]}


def test_a_newer_format_is_refused():
    run_against(careful_model)
    manifest = Path("out/run.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 3, "novelty": True}))
    before = snapshot()
    for command in (("audit", "out"), (*BASELINE, "--out", "out")):
        assert "has format 3, and this episem reads up to format 2. Upgrade" in refusal(*command)
    assert snapshot() == before
