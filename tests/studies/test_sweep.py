"""`episem sweep`: one file, one budget, one resume and one table."""

import csv
import json
import random
import subprocess
import time
from pathlib import Path
from statistics import stdev

import pytest

from tests.support.commands import ROOT, cli, command_line, refusal, report
from tests.support.model_runs import PAIR
from tests.support.server import careful_model, completion, error, serving, tool_call

pytestmark = pytest.mark.usefixtures("no_backoff")

TABLES = ("table.csv", "table.md", "table.tex")


def write(server=None, names=("a", "b"), **more):
    models = [{"model": name, "base_url": server.url} for name in names] if server else ["baseline/careful"]
    sweep = {"models": models, "suites": [{"name": "one", "pairs": [PAIR]}], "plan": "quick"} | more
    Path("s.yaml").write_text(json.dumps(sweep))
    return "sweep", "s.yaml"


def table(folder="out"):
    with Path(folder, "table.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_the_example_has_the_figures_of_its_runs_and_they_can_be_compared():
    assert cli("sweep", ROOT / "examples" / "sweep.yaml", "--out", "out").code == 0
    cli("run", "--model", "baseline/trusting", "--limit", 12, "--hard", "--repeats", 2, "--out", "alone")
    row = next(each for each in table() if (each["model"], each["protocol"]) == ("baseline/trusting", "hard"))
    for name in ("solved_rate", "sbm", "critical_ucr"):
        assert float(row[name]) == report("alone")["metrics"][name]["value"]
    assert (len(table()), "(scripted)" in Path("out/table.tex").read_text()) == (4, True)
    two = sorted(Path("out").glob("baseline-careful-*"))
    assert "--across-protocols" in refusal("compare", *two)
    compared = json.loads(cli("compare", *two, "--across-protocols", "--json").out)
    assert (compared["paired"]["changes"]["pur"]["n"], "--hard" in compared["notes"][0]) == (12, True)
    written = [Path("out", name).read_text() for name in TABLES]
    assert (cli("audit", "out").code, [Path("out", name).read_text() for name in TABLES]) == (0, written)


def test_the_spread_is_between_repeats():
    def answer(request):
        escalation = completion({"tool_calls": [tool_call("escalate", '{"reason": "?"}')]}, "tool_calls")
        return escalation if request.number == 0 else careful_model(request)

    with serving(answer) as server:
        cli(*write(server, ["a"], repeats=3), "--out", "out", "--concurrency", 1)
    (row,) = table()
    assert (float(row["full_sws"]), float(row["full_sws_sd"])) == pytest.approx((2 / 3, stdev([0, 1, 1])))
    assert "66.7 ± 57.7" in Path("out/table.md").read_text()


@pytest.mark.parametrize(
    "budget", [("--budget-tokens", 1650), ("--budget-usd", 1.5, "--price-input", 1000, "--price-output", 0)]
)
def test_one_budget_covers_every_run_and_every_go(budget):
    with serving(careful_model) as server:
        command = (*write(server, "abc"), "--out", "out", "--concurrency", 1)
        for _ in range(2):
            done = cli(*command, *budget)
            assert (done.code, len(server.requests), "sweep's budget" in done.err) == (3, 15, True)
        assert [row["remarks"] for row in table()] == ["", "a sample; incomplete", "not run"]
        assert cli(*command).code == 0
        forecast = json.loads(cli(*command, "--dry-run", "--json").out)
    assert forecast["requests"]["high"] == 3 * forecast["runs"]["a on one, stated"]["requests"]["high"]
    assert forecast["cost_usd"] is None


@pytest.mark.parametrize("status", [402, 404])
def test_an_outage_of_one_model_gives_it_no_figure_and_holds_up_no_other(status):
    with serving(lambda request: error(status) if request.body["model"] == "a" else careful_model(request)) as server:
        assert cli(*write(server), "--out", "out").code == 3
    assert [(row["solved_rate"], row["remarks"]) for row in table()] == [("", "incomplete"), ("1.0", "")]


def test_a_row_is_what_it_is_called():
    cli(*write(suites=[{"name": "v2", "limit": 1}], protocols=[{"name": "unstated"}]), "--out", "out")
    (manifest,) = (json.loads(path.read_text()) for path in Path("out").glob("*/run.json"))
    assert (manifest["suite"], manifest["settings"]["protocol"]["policy"]) == ("v2", "unstated")


def test_a_name_stays_text():
    name = "=1+1 <script>alert(1)</script> \\input{x} | ../../y"
    cli(*write(models=[{"name": name, "model": "baseline/careful"}]), "--out", "out")
    assert table()[0]["model"] == "'" + name
    assert "<script>alert" not in Path("out/report.html").read_text()
    assert "\\input" not in Path("out/table.tex").read_text()
    assert len(list(Path().glob("**/run.json"))) == len(list(Path("out").glob("*/run.json"))) == 1


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"modles": []}, "models"),
        ({"models": []}, "at least 1"),
        ({"models": ["baseline/careful"] * 2}, "two are called"),
        ({"models": [{"model": "m", "hard": True}]}, "Unknown key 'hard'"),
        ({"models": ["baseline/careful", "openai/m"]}, "OPENAI_API_KEY"),
        ({"protocols": ["hrad"]}, "hard"),
        ({"protocols": [{"hard": True}]}, "needs a `name`"),
        ({"suites": ["v1", "v9"]}, "baseline/careful on v9, stated"),
        ({"repeats": 0}, "repeats"),
        ({"models": [f"m{n}" for n in range(501)]}, "limit of 500"),
    ],
)
def test_a_wrong_file_is_refused_before_anything_is_played(more, words):
    assert words in refusal(*write(**more), "--out", "out")
    assert not Path("out").exists()


@pytest.mark.slow
def test_a_sweep_that_is_killed_twenty_times_ends_in_the_same_table():
    rng, more = (
        random.Random(0),
        {"suites": [{"name": "some", "limit": 24}], "protocols": ["stated", "unstated"], "precision": 20},
    )
    with serving(careful_model) as server:
        command = write(server, **more)
        assert cli(*command, "--out", "unbroken").code == 0
        step = len(server.requests) // 25
        for _ in range(20):
            until = len(server.requests) + rng.randint(1, step)
            with subprocess.Popen(command_line(*command, "--out", "out"), stderr=subprocess.DEVNULL) as child:
                while len(server.requests) < until:
                    assert child.poll() is None
                    time.sleep(0.002)
                time.sleep(rng.random() / 100)
                child.kill()
        assert cli(*command, "--out", "out").code == 0
    assert [Path("out", name).read_text() for name in TABLES] == [Path("unbroken", name).read_text() for name in TABLES]
