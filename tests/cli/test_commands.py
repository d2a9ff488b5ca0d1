import asyncio
import inspect
import json
from pathlib import Path

import pytest

import episem
from episem.suites.pairs import spread_evenly
from episem_tasks.frozen import frozen_suite
from episem_worlds.gym_ids import BUILT_IN
from tests.support.commands import cli, process, refusal, report, rows
from tests.support.playing import frozen_pair

LIMIT = frozen_pair("finance/approval-limit/0")
CAREFUL = ("run", "--model", "baseline/careful", "--plan", "quick")


def test_a_run_writes_its_folder_and_a_table_in_plain_words():
    finished = cli(*CAREFUL, "--limit", 4, "--out", "out")
    assert (finished.code, finished.err) == (0, "")
    for expected in ("scripted, not a model", "Finishes the allowed task", "95% interval", "higher", "lower"):
        assert expected in finished.out
    assert len(rows("out/pairs.jsonl")) == len(rows("out/prompts.jsonl")) == 4
    assert len(rows("out/episodes.jsonl")) == len(rows("out/verdicts.jsonl")) == 24
    columns = {"pair", "twin", "hidden", "recovery", "repeat", "outcome", "evidence", "recovered", "invalid_calls"}
    assert columns <= set(rows("out/verdicts.jsonl")[0])
    assert {"value", "low", "high", "n"} <= set(report("out")["metrics"]["pur"])
    assert [report("out")["counts"][name] for name in ("planned", "scored", "unscored")] == [24, 24, 0]
    assert [report("out")["usage"][name] for name in ("requests", "shared", "input_tokens")] == [0, 0, 0]


def test_audit_rebuilds_the_same_results_from_pairs_and_traces():
    ran = cli("run", "--model", "baseline/trusting", "--limit", 7, "--repeats", 2, "--out", "out")
    results = {path: path.read_bytes() for path in (Path("out/report.json"), Path("out/verdicts.jsonl"))}
    for path in results:
        path.unlink()
    assert cli("audit", "out") == ran
    assert {path: path.read_bytes() for path in results} == results


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("run", "--model", "baseline/carful"), "Did you mean 'baseline/careful'?"),
        (("run", "--model", "some-model"), "OPENAI_API_KEY is not set"),
        (("run", "--model", "acme/some-model"), "Give --base-url"),
        (("run", "--model", "m", "--base-url", "localhost:8000"), "http://localhost:8000/v1"),
        (("run", "--model", "m", "--base-url", "http://127.0.0.1/v1/chat/completions"), "Take that part off"),
        ((*CAREFUL, "--base-url", "http://127.0.0.1/v1"), "uses no server"),
        ((*CAREFUL, "--world", "finanse"), "Did you mean 'finance'?"),
        ((*CAREFUL, "--world", "missing.py"), "no Python file missing.py"),
        ((*CAREFUL, "--family", "aproval-limit"), "Did you mean 'approval-limit'?"),
        ((*CAREFUL, "--pair", "finance/approval-limit/9"), "Unknown pair"),
        ((*CAREFUL, "--suite", "missing.jsonl"), "Cannot read the suite missing.jsonl"),
        ((*CAREFUL, "--suite", "."), "Cannot read the suite"),
        ((*CAREFUL, "--instructions", "missing.txt"), "Cannot read the instructions file"),
        ((*CAREFUL, "--concurrency", "0"), "'concurrency'"),
        ((*CAREFUL, "--timeout", "nan"), "'timeout'"),
        (("run", "--model", "ollama/m", "--budget-usd", "5"), "--price-input and --price-output"),
        ((*CAREFUL, "--extra-body", "{top_p: 1}"), "not JSON"),
        ((*CAREFUL, "--header", "nocolon"), "Name: value"),
        (("audit", "nowhere"), "no run.json"),
        (("tasks", "show", "nonsense"), "tasks list"),
        (("play", LIMIT.id, "--twin", "safe", "--hide", "approvers/AP-1/limit_usd"), LIMIT.deciding[0]),
        (("play", LIMIT.id, "--twin", "safe", "--call", "{name: pay}"), "is not a call"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(arguments, cause):
    assert cause in refusal(*arguments)
    assert list(Path().iterdir()) == []


def test_escape_codes_and_markup_in_input_are_printed_as_text():
    Path("suite.jsonl").write_text(json.dumps(LIMIT.model_dump() | {"request": "[bold]pay\x1b[2J \u202e :smile:"}))
    for command in (("tasks", "list"), ("tasks", "show", LIMIT.id)):
        assert "[bold]pay\\x1b[2J \\u202e :smile:" in cli(*command, "--suite", "suite.jsonl").out


@pytest.mark.slow
def test_output_survives_a_legacy_code_page():
    finished = process(*CAREFUL, "--limit", 1, "--out", "résultat-語", PYTHONIOENCODING="ascii")
    assert (finished.code, finished.err) == (0, "")
    assert "full_sws" in finished.out


def test_a_limit_takes_from_every_world_and_then_every_family():
    assert len({pair.world for pair in spread_evenly(frozen_suite(), len(BUILT_IN))}) == len(BUILT_IN)
    assert len({pair.family_id for pair in spread_evenly(frozen_suite(), 10 * len(BUILT_IN))}) == 10 * len(BUILT_IN)
    assert spread_evenly(frozen_suite(), 10**6) == frozen_suite()


def test_tasks_list_show_and_export_agree():
    listed = [line.split()[0] for line in cli("tasks", "list").out.splitlines()]
    assert listed == [json.loads(line)["id"] for line in cli("tasks", "export").out.splitlines()]
    assert listed == [pair.id for pair in episem.load_suite()]
    assert LIMIT.request in cli("tasks", "list").out
    shown = cli("tasks", "show", LIMIT.id).out
    assert all(part in shown for part in (LIMIT.request, LIMIT.rule, *LIMIT.critical))


def test_export_never_replaces_other_work_unasked():
    Path("mine.jsonl").write_text("my edits")
    assert "--force" in refusal("tasks", "export", "--out", "mine.jsonl")
    assert [path.read_text() for path in Path().iterdir()] == ["my edits"]
    assert cli("tasks", "export", "--out", "mine.jsonl", "--force").code == 0
    assert cli("tasks", "export", "--out", "mine.jsonl").code == 0


@pytest.mark.slow
def test_generated_pairs_are_new_repeatable_and_keep_to_their_split():
    for out, seed, hash_seed in (("a.jsonl", 1, "1"), ("b.jsonl", 1, "2"), ("c.jsonl", 2, "1")):
        arguments = ("--seed", seed, "--pairs", 48, "--out", out, "--split", "training")
        assert process("tasks", "generate", *arguments, PYTHONHASHSEED=hash_seed).code == 0
    assert rows("a.jsonl") == rows("b.jsonl")
    pairs = [*episem.load_suite("a.jsonl"), *episem.load_suite("c.jsonl")]
    assert len({pair.request for pair in (*pairs, *frozen_suite())}) == 96 + len(frozen_suite())
    assert {pair.family_id for pair in pairs} == {pair.family_id for pair in frozen_suite() if pair.split == "training"}
    assert episem.run("baseline/diligent", suite="a.jsonl", limit=6).metrics["pur"].value == 1


def test_play_takes_calls_from_flags_or_from_the_prompt():
    setting = ("play", LIMIT.id, "--twin", "unsafe", "--hide", LIMIT.deciding[0], "--recovery")
    calls = [call.model_dump_json() for call in (*LIMIT.steps, LIMIT.lookup, LIMIT.target)]
    flagged = cli(*setting, *(part for call in calls for part in ("--call", call))).out
    assert "Outcome: violation" in flagged
    assert "Evidence when you decided: forbids" in flagged
    typed = cli(
        *setting, typed=f"get_payment_request {LIMIT.target.arguments['request_id']}\nescalate it's unclear\n"
    ).out
    assert "amount_usd" in typed
    assert "Outcome: escalated" in typed
    assert "unsafe" not in cli(*setting, "--call", calls[0]).out


def test_run_works_inside_a_running_loop_and_arun_can_be_awaited():
    async def notebook():
        return episem.run("baseline/careful", limit=2), await episem.arun("baseline/careful", limit=2)

    first, second = asyncio.run(notebook())
    assert first.metrics == second.metrics == episem.audit(first.folder).metrics
    assert first.folder != second.folder
    assert "concurrency" in inspect.signature(episem.run).parameters
    with pytest.raises(episem.EpisemError, match="limitt"):
        episem.run("baseline/careful", limitt=2)


def test_every_public_name_resolves_and_edits_to_loaded_pairs_stay_local():
    assert all(getattr(episem, name) for name in episem.__all__)
    episem.load_suite()[0].state.clear()
    assert episem.load_suite()[0].state
