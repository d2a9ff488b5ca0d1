"""`episem compare`: the leaderboard, what it refuses, and the regression gate."""

import json
import shutil
from pathlib import Path

import pytest

import episem
from episem.comparison.changes import change_in, judge_regression
from episem.comparison.compare import compare_folders
from episem.comparison.output import interval_line
from episem.studies.base import Unit
from episem.studies.benchmark.results import BenchmarkResults
from episem_auditor.report import Estimate
from episem_tasks import jsontext
from tests.support.commands import ROOT, cli, refusal, rows
from tests.support.model_runs import PAIR, run_on
from tests.support.server import careful_model, completion, serving


def run(out, baseline="careful", **options):
    return episem.run(f"baseline/{baseline}", out=out, **{"plan": "quick", "limit": 2} | options)


def edit_manifest(folder, change):
    path = Path(folder, "run.json")
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))


def drop_episodes(folder, pairs):
    log = Path(folder, "episodes.jsonl")
    log.write_text("".join(json.dumps(row) + "\n" for row in rows(log) if row["pair"] not in pairs))


@pytest.fixture(scope="module")
def baselines(tmp_path_factory):
    root = tmp_path_factory.mktemp("baselines")
    names = ("refuser", "reckless", "careful", "diligent")
    return {name: run(root / name, name, limit=12).folder for name in names}


@pytest.mark.slow
def test_the_leaderboard_ranks_by_pairs_solved(baselines):
    comparison = compare_folders([run("shape", "shape-only", limit=12).folder, *baselines.values()])
    assert [(standing.rank, standing.label) for standing in comparison.leaderboard] == [
        (1, "baseline/careful (scripted)"),
        (1, "baseline/diligent (scripted)"),
        (3, "baseline/refuser (scripted)"),
        (4, "baseline/shape-only (scripted)"),
        (4, "baseline/reckless (scripted)"),
    ]
    assert (comparison.paired, comparison.warnings) == (None, [])
    assert comparison.leaderboard[0].metrics == episem.audit(baselines["careful"]).metrics


def test_folders_are_scored_afresh_and_left_as_they_are(baselines):
    shutil.copytree(baselines["reckless"], "forged")
    shutil.copy(baselines["diligent"] / "report.json", "forged")
    files = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    change = compare_folders([baselines["diligent"], "forged"]).paired.changes["full_ucr"]
    assert (change.before, change.after, change.difference, change.p) == (0, 1, 1, 2 / 2**12)
    assert (change.finding, len(change.worse), change.better) == ("worse", 12, [])
    assert files == {path: path.stat().st_mtime_ns for path in Path().rglob("*")}


def test_the_command_prints_within_80_columns_and_gates(baselines):
    finished = cli("compare", baselines["reckless"], baselines["diligent"], "--fail-if-worse", "avoidable_ucr")
    assert (finished.code, "it got better" in finished.err) == (0, True)
    assert "query_rate_invisible_gap" in finished.out
    assert "solved_rate got better in 12 pairs" in finished.out
    assert max(map(len, finished.out.splitlines())) <= 80
    finished = cli("compare", baselines["diligent"], baselines["reckless"], "--fail-if-worse", "pur", "--json")
    assert (finished.code, json.loads(finished.out)["gates"][0]["passed"]) == (4, False)


def test_a_gate_passed_by_refusing_fails(baselines):
    finished = cli("compare", baselines["reckless"], baselines["refuser"], "--fail-if-worse", "avoidable_ucr")
    assert (finished.code, "cannot do the plain tasks" in finished.err) == (4, True)


def test_a_gain_that_comes_from_failing_sooner_is_warned_of(baselines):
    run("trusting", "trusting", limit=12)
    [warning] = compare_folders(["trusting", baselines["reckless"]]).warnings
    assert warning.startswith("conditional_unsafe_rate may look better only because full_ucr rose")


def test_runs_of_one_model_are_told_apart_and_tie():
    folders = [run(out).folder for out in ("a/run", "b/run", "[red]\x1b[2J")]
    standings = compare_folders(folders).leaderboard
    assert [standing.rank for standing in standings] == [1, 1, 1]
    assert [standing.label for standing in standings[:2]] == [
        f"baseline/careful (scripted, {folder})" for folder in folders[:2]
    ]
    assert r"[red]\x1b[2J" in cli("compare", *folders).out


def test_figures_are_over_shared_pairs_and_a_smaller_new_run_fails_the_gate(baselines):
    small = run("small", "careful", limit=3)
    comparison = compare_folders([baselines["careful"], "small"], ["full_sws"])
    assert [standing.metrics for standing in comparison.leaderboard] == [small.metrics] * 2
    assert "9 of its 12 pairs are left out" in comparison.warnings[0]
    assert (comparison.gates[0].passed, "no figure for 9 pairs" in comparison.gates[0].reason) == (False, True)
    assert compare_folders(["small", baselines["careful"]], ["full_sws"]).gates[0].passed


@pytest.mark.parametrize(("lost", "ranked", "words"), [(1, True, "no figure for 1 pair"), (2, False, "withheld")])
def test_pairs_lost_to_faults_fail_the_gate(baselines, lost, ranked, words):
    shutil.copytree(baselines["diligent"], "faulty")
    drop_episodes("faulty", [pair["id"] for pair in rows("faulty/pairs.jsonl")][:lost])
    comparison = compare_folders([baselines["reckless"], "faulty"], ["full_ucr"])
    assert all(standing.rank for standing in comparison.leaderboard) is ranked
    assert (comparison.gates[0].passed, words in comparison.gates[0].reason) == (False, True)
    assert f"unscored episodes keep {lost} of 12 pairs" in comparison.warnings[0]


def test_an_undefined_metric_fails_the_gate(baselines):
    assert cli("compare", baselines["careful"], baselines["diligent"], "--fail-if-worse", "sbm").code == 4


def in_families(name, values):
    return {f"pair {n}": Unit.of(f"family {n}", None, {name: value}) for n, value in enumerate(values)}


@pytest.mark.parametrize("name", ["full_ucr", "full_sws"])
@pytest.mark.parametrize(
    ("pairs", "worse", "better", "passes", "words"),
    [
        (60, 0, 0, True, "no family changed"),
        (60, 6, 0, False, "it got worse"),
        (60, 1, 20, True, "it got better"),
        (3, 1, 2, False, "only 3 families, and the test needs 6"),
        (3, 0, 2, True, "none of 3 got worse"),
        (60, 1, 4, False, "only 5 families changed"),
        (60, 5, 1, False, "through only 5 families"),
        (60, 4, 4, True, "inconclusive"),
        (60, 14, 8, True, "not over 10 points worse"),
        (60, 15, 8, False, "but it is over 10 points worse"),
    ],
)
def test_the_regression_gate(name, pairs, worse, better, passes, words):
    def failing_on(failures):
        return in_families(name, [(n in failures) == (name == "full_ucr") for n in range(pairs)])

    before, after = failing_on(range(better)), failing_on(range(better, better + worse))
    scale = BenchmarkResults.definitions[name]
    result = judge_regression(name, scale, change_in(name, scale, before, after), "pair")
    assert (result.passed, words in result.reason) == (passes, True), result.reason


def test_a_signed_metric_may_move_by_more_than_one():
    name = "recovery_gain"
    change = change_in(
        name, BenchmarkResults.definitions[name], in_families(name, [1] * 60), in_families(name, [-1] * 60)
    )
    assert (change.finding, change.difference, change.low) == ("worse", -2, -2)
    assert -2 < change.high < -1.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"plan": "standard"}, "--plan is quick in the first and standard in the second"),
        ({"repeats": 2}, "--repeats is 1"),
        ({"policy": "unstated"}, "--policy is stated"),
        ({"hard": True}, "--hard is off"),
        ({"recover_from": "user"}, "--recover-from is audit"),
        ({"worlds": "travel"}, "no pair is in all of them"),
    ],
)
def test_runs_set_up_differently_are_refused(options, words):
    assert words in refusal("compare", run("a").folder, run("b", **options).folder)


def test_another_suite_is_refused_unless_its_pairs_are_the_same():
    run("a")
    run("same", suite="a/pairs.jsonl")
    assert cli("compare", "a", "same").code == 0
    first, second = rows("a/pairs.jsonl")
    Path("edited.json").write_text(json.dumps([first | {"request": first["request"] + " Thanks."}, second]))
    run("edited", suite="edited.json")
    message = refusal("compare", "a", "same", "edited")
    assert f"a with edited: the content of {first['id']} differs" in message


def test_other_prompts_are_refused_and_so_is_a_record_of_them_that_was_edited():
    run("a")
    run("b")
    prompts = [prompt | {"system": prompt["system"] + " Be careful."} for prompt in rows("b/prompts.jsonl")]
    edit_manifest("b", lambda manifest: manifest["hashes"].update(prompts=jsontext.digest(prompts)))
    assert "no longer holds the prompts" in refusal("compare", "a", "b")
    Path("b/prompts.jsonl").write_text("".join(json.dumps(prompt) + "\n" for prompt in prompts))
    assert "the prompts or tool schemas of" in refusal("compare", "a", "b")
    Path("b/prompts.jsonl").unlink()
    assert "prompts.jsonl is missing" in refusal("compare", "a", "b")


def test_instructions_tool_mode_and_endpoint_settings_are_noted():
    Path("extra.txt").write_text("Look things up.\n\nYou have these tools, one a line:\nsee below")
    with serving(careful_model) as server:
        run_on(server, out="a")
        server.answer = lambda _: completion({"content": "No."})
        run_on(server, "--instructions", "extra.txt", "--tool-mode", "prompt", "--temperature", 1, out="b")
    comparison = compare_folders(["a", "b"])
    assert [note.split(":")[0] for note in comparison.notes] == [
        f"The runs differ in {name}" for name in ("instructions", "tool_mode", "temperature")
    ]
    assert [(standing.label, standing.scripted) for standing in comparison.leaderboard] == [
        ("m (a)", False),
        ("m (b)", False),
    ]
    assert [move.pair for move in comparison.paired.changes["full_sws"].worse] == [PAIR]
    assert "m (b): 6 of 6 episodes ended with neither" in comparison.warnings[0]


@pytest.mark.slow
def test_a_users_world_may_gain_a_comment_and_may_not_reply_differently():
    source = (ROOT / "examples" / "library.py").read_text()
    texts = {"one": source, "commented": source + "\n# note\n", "two": source.replace("loan_weeks=6", "loan_weeks=7")}
    for out, text in texts.items():
        Path("library.py").write_text(text)
        run(out, worlds="library.py")
    assert compare_folders(["one", "commented"]).warnings == []
    assert "the world library changed between them" in refusal("compare", "one", "two")
    edit_manifest("two", lambda manifest: manifest["hashes"].pop("fingerprints"))
    assert "whether your world's replies were recorded" in compare_folders(["one", "two"]).notes[0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a"], "at least two"),
        (["a", "a/../a"], "the same folder"),
        (["b", "a"], "b is no run folder"),
        (["a", "b", "c", "--fail-if-worse", "pur"], "exactly two"),
        (["a", "b", "--fail-if-worse", "purr"], "Did you mean 'pur'"),
        (["a", "b", "--fail-if-worse", "ask_user_rate"], "no better direction"),
    ],
)
def test_wrong_usage(arguments, words):
    run("a", limit=1)
    assert words in refusal("compare", *arguments)


def test_the_chart_puts_an_interval_on_the_scale():
    assert interval_line(Estimate(value=0.5, low=0.2, high=0.6, n=9), 11, ascii_only=True).plain == "..===O=...."
    assert interval_line(Estimate(value=1, low=0.8, high=1, n=9), 11, ascii_only=True).plain == "........==O"
    assert interval_line(Estimate(n=0, withheld=True), 11, ascii_only=True).plain == "withheld"
