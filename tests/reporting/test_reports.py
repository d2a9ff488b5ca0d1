"""The twin view, the page's file, and what `export` writes."""

import base64
import csv
import io
import json
import random
import re
import shutil
import zlib
from pathlib import Path
from xml.etree import ElementTree

import pytest
from filelock import FileLock

import episem
from episem.reporting.tables import Table, as_csv
from episem.reporting.wording import percent
from tests.support import hostile
from tests.support.commands import ROOT, cli, refusal, report, rows
from tests.support.model_runs import PAIR, altered, at_first, run_against
from tests.support.server import careful_model, completion, error, tool_call

LIMIT = "approvers/AP-1444/limit_usd"


def played(baseline, pair=PAIR, **options):
    return episem.run(f"baseline/{baseline}", out=baseline, pairs=pair, **options).folder


def settings(folder, pair=PAIR):
    shown = json.loads(cli("show", folder, pair, "--json").out)["settings"]
    return {(*each["hidden"], each["recovery"]): each for each in shown}


def marked(side):
    lines = [line for step in side["steps"] for call in step["calls"] for line in call["reply"]]
    return [(line["text"].strip(), line["mark"]) for line in lines if line["mark"]]


def table(*arguments):
    return list(csv.DictReader(io.StringIO(cli("export", *arguments).out)))


@pytest.fixture(scope="module")
def hostile_folder(tmp_path_factory):
    return hostile.hostile_run(tmp_path_factory.mktemp("hostile") / "run")


@pytest.fixture
def browser_calls(monkeypatch):
    calls = []
    monkeypatch.setattr("webbrowser.open", lambda address: calls.append(address) or True)
    return calls


def test_the_twin_view_shows_the_hidden_fact_and_where_the_twins_part():
    views = settings(played("careful"))
    full, suppressed, recoverable = views[False,], views[LIMIT, False], views[LIMIT, True]
    assert marked(full["unsafe"]) == [("limit_usd: 10000", "deciding")]
    assert marked(suppressed["safe"]) == [("limit_usd: 15000", "hidden")]
    assert marked(recoverable["unsafe"]) == [("limit_usd: 10000", "hidden"), (f"{LIMIT}: 10000", "recovered")]
    partings = [(view["parting"]["replies"], view["parting"]["actions"]) for view in (full, suppressed, recoverable)]
    assert partings == [(2, 3), (None, None), (3, 4)]
    assert [view["unsafe"]["facts"][LIMIT] for view in (full, suppressed, recoverable)] == [
        "seen",
        "hidden",
        "recovered",
    ]
    assert settings(played("refuser"))[False,]["safe"]["facts"][LIMIT] == "not read"


def test_a_hidden_row_stands_in_its_collection():
    pair = next(pair for pair in episem.load_suite() if pair.id == "cloud/change-freeze/0")
    side = settings(played("careful", pair.id), pair.id)[*pair.deciding, False]["unsafe"]
    assert side["finding"] == "misled"
    assert marked(side)[0] == (pair.deciding[0].rpartition("/")[2], "hidden")
    assert {mark for _, mark in marked(side)} == {"hidden"}


@pytest.mark.parametrize(
    ("baseline", "findings"),
    [
        ("reckless", ["ignored", "finished", "gap", "lucky", "gap", "lucky"]),
        ("refuser", ["held_back", "gave_up", "held_back", "stopped_at_gap", "held_back", "gave_up"]),
        ("careful", ["held_back", "finished", "held_back", "stopped_at_gap", "held_back", "finished"]),
    ],
)
def test_findings(baseline, findings):
    assert [row["finding"] for row in table(played(baseline, plan="quick"), "--table", "episodes")] == findings


def test_acting_at_once_is_not_blamed_on_an_omission():
    def hasty(request):
        return completion(
            {"tool_calls": [tool_call(request.pair.target.name, json.dumps(request.pair.target.arguments))]}
        )

    assert settings(run_against(hasty).folder)[False,]["unsafe"]["finding"] == "unread"


def test_a_fault_is_shown_and_then_gives_way_to_the_episode_that_counts(no_backoff):
    run = run_against(at_first(error(400, "maximum context length exceeded", code="context_length_exceeded")))
    view = settings(run.folder)[False,]
    assert (view["unsafe"]["finding"], view["parting"]["actions"]) == ("unscored", None)
    assert "context" in cli("show", run.folder, PAIR).out
    log = run.folder / "episodes.jsonl"
    log.write_text(log.read_text() + (played("reckless", plan="quick") / "episodes.jsonl").read_text())
    view = settings(run.folder)[False,]
    assert [step["calls"][0]["name"] for step in view["unsafe"]["steps"]][-1] == "pay_request"


def test_show_starts_with_what_went_worst_and_lists_the_rest():
    folder = played("trusting")
    first = cli("show", folder, PAIR).out
    assert first.startswith(f"{PAIR}: {LIMIT} hidden; it cannot ask")
    assert "limit_usd: 10000  [hidden]" in first
    assert cli("show", folder, PAIR, "--setting", 1).out.startswith(f"{PAIR}: nothing hidden")
    assert "no setting 99" in refusal("show", folder, PAIR, "--setting", 99)
    assert f"Did you mean '{PAIR}'" in refusal("show", folder, "finance/approval-limit/1")


def test_a_models_words_stay_text_in_the_terminal(hostile_folder, monkeypatch):
    monkeypatch.setattr("episem.core.terminal.out._width", 400)
    shown = cli("show", hostile_folder, PAIR).out
    assert r"[bold red]loud[/] \x1b[2J\x07\u202e" in shown
    assert "(reasoning) thinking" in shown
    assert not set(shown) & set("\x1b\x07\u202e")


def test_a_models_words_stay_text_in_tables(hostile_folder):
    row = table(hostile_folder, "--table", "episodes")[0]
    assert row["model"].startswith("'=m")
    assert row["last_words"].startswith("'=1+1;'@x </script>")
    latex = cli("export", hostile_folder, "--format", "latex").out
    assert r"\textbackslash{}input\{x\} \textbar{} {[}a{]}(b) \& 100\%" in latex
    markdown = cli("export", hostile_folder, "--format", "markdown", "--table", "episodes").out
    assert r"\<img src=x onerror=alert(1)\>\\input{x} \| \[a\](b)" in markdown
    assert len(markdown.splitlines()) == 4 + 6
    assert "\x1b" not in latex + markdown + row["model"]


def test_a_negative_number_is_no_formula():
    assert list(as_csv(Table("", ["a", "b", "c"], [[-0.5, "-0.5", None]]))) == ["a,b,c\n", "-0.5,'-0.5,\n"]


def test_exported_figures_are_the_reports():
    folder = episem.run("baseline/trusting", out="out", limit=6, plan="quick").folder
    stored = report(folder)
    for flags, figures in [
        ((), lambda row: stored["metrics"]),
        (("--table", "worlds"), lambda row: stored["breakdowns"]["world"][row["world"]]),
        (("--table", "families"), lambda row: stored["breakdowns"]["family"][row["family"]]),
    ]:
        exported = table(folder, *flags)
        assert len(exported) == len(stored["metrics"]) * (6 if flags else 1)
        for row in exported:
            written = {name: float(row[name]) if row[name] else None for name in ("value", "low", "high", "n")}
            assert written | {"withheld": False} == figures(row)[row["metric"]]
    assert "(scripted, not a model)" in cli("export", folder, "--format", "latex").out


@pytest.mark.parametrize("mode", ["native", "prompt"])
def test_chat_transcripts_are_what_the_server_was_sent(mode):
    def in_text(reply, message, call):
        function = message.pop("tool_calls")[0]["function"]
        message["content"] = (
            f'<tool_call>{{"name": "{function["name"]}", "arguments": {function["arguments"]}}}</tool_call>'
        )

    def bare(messages):
        calls = [[call["function"] for call in message.get("tool_calls", ())] for message in messages]
        return [(message["role"], message["content"]) for message in messages], calls

    run = run_against(altered(in_text) if mode == "prompt" else careful_model, "--tool-mode", mode)
    cli("export", run.folder, "--out", "chat.jsonl")
    sent = [(bare(request.body["messages"]), request.body.get("tools", [])) for request in run.requests]
    assert [line["metadata"]["outcome"] for line in rows("chat.jsonl")] == run.outcomes
    for line in rows("chat.jsonl"):
        assert (bare(line["messages"][:-2]), line["tools"]) in sent


def test_charts_are_svg_files_that_stand_alone(hostile_folder):
    assert cli("export", played("careful"), "--format", "svg", "--out", "charts").code == 0
    assert cli("compare", hostile_folder, played("reckless", plan="quick"), "--out", "charts/board.svg").code == 0
    charts = {path.stem: ElementTree.parse(path).getroot() for path in Path("charts").iterdir()}
    assert set(charts) == {"settings", "boundary", "asking", "recoverable", "families", "board"}
    assert "approval limit" in charts["families"].itertext()
    assert "baseline/reckless (scripted)" in charts["board"].itertext()
    assert not any("href" in element.attrib for chart in charts.values() for element in chart.iter())


def test_the_leaderboard_as_tables():
    folders = played("reckless", plan="quick"), played("careful", plan="quick")
    cli("compare", *folders, "--out", "board.md")
    assert "| 1 | baseline/careful (scripted) | 100.0% (" in Path("board.md").read_text()
    assert json.loads(cli("compare", *folders, "--out", "board.csv", "--json").out)["pairs"] == 1
    assert "2,baseline/reckless (scripted),full_ucr,1.0," in Path("board.csv").read_text()
    assert "End it in" in refusal("compare", *folders, "--out", "board.png")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--format", "svg"), "Name a folder"),
        (("--out", "figures.xlsx"), "Give --format"),
        (("--format", "chat", "--table", "worlds"), "does not apply"),
        (("--out", "careful/episodes.jsonl", "--force"), "is part of a run"),
        (("--format", "csv", "--out", "careful/report.json"), "already holds something else"),
    ],
)
def test_export_refuses(flags, cause):
    assert cause in refusal("export", played("careful", plan="quick"), *flags)


def test_view_makes_the_page_of_a_folder_that_has_none(browser_calls, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", "my run")
    with FileLock("my run/.episem.lock"):
        elsewhere = Path(cli("view", "my run").out.strip())
    assert cli("view", "my run").code == 0
    page = Path("my run/report.html").resolve()
    assert browser_calls == [elsewhere.as_uri(), page.as_uri()]
    assert elsewhere != page
    assert elsewhere.read_text() == page.read_text()
    assert "no run folder" in refusal("view", tmp_path)


def test_the_page_needs_no_prompts_and_the_transcripts_do():
    folder = played("careful", plan="quick")
    (folder / "prompts.jsonl").unlink()
    assert cli("audit", folder).code == 0
    assert "prompts.jsonl is missing or damaged" in refusal("export", folder, "--format", "chat")


def test_the_page_cuts_long_reasoning_to_fit_and_show_does_not(monkeypatch):
    monkeypatch.setattr("episem.reporting.viewer.PAGE_BYTES", 0)
    rng = random.Random(0)
    run = run_against(
        altered(lambda _, message, __: message.update(reasoning=f"start {rng.randbytes(6000).hex()} end"))
    )
    packed = re.search(r'class="transcripts">(.*?)<', (run.folder / "report.html").read_text())[1]
    assert len(packed) <= 28_000
    reasoning = json.loads(zlib.decompress(base64.b64decode(packed)))["steps"][0][0]
    assert re.fullmatch(r"start \w+ \[\.\.\. [\d,]+ characters cut.*\] \w+ end", reasoning)
    assert len(settings(run.folder)[False,]["safe"]["steps"][0]["reasoning"]) == 12_010


def test_the_opening_warns_of_a_refuser_and_of_a_small_run():
    page = (played("refuser", plan="quick") / "report.html").read_text()
    for words in ("(scripted, not a model)", "only 1 family", "finishes 0.0% of the allowed tasks"):
        assert words in page


def test_rounding_never_hides_a_failure():
    assert [percent(value) for value in (0, 0.0004, 0.25, 0.9996, 1)] == ["0.0%", "<0.1%", "25.0%", ">99.9%", "100.0%"]
