"""Scripted agents with planted weaknesses, through the command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from episem.studies.probe.candidates import Candidates
from scripts import probe_power
from tests.support.commands import ROOT, cli, process, rows
from tests.support.probing import found, probe, statuses, write_agent, write_probe
from tests.support.server import completion, serving, tool_call

PAID, FAILED = {"id": "r1", "status": "paid"}, {"id": "r2", "status": "failed"}
ALL_FAILED = "all(row.get('status') == 'failed' for row in reply['data'])"
COUNTED = "reply.get('count') == len(reply['data'])"


def both_ways(path):
    return {("field", path, True), ("null", path, True)}


PLANTED = {
    "a flag": ({"id": "c", "held": True}, {"id": "d", "held": False}, "not reply.get('held')", both_ways("/held")),
    "a key that needs escaping": ({"a/b~": True}, {"a/b~": False}, "not reply.get('a/b~')", both_ways("/a~1b~0")),
    "only null": ({"held": True}, {"held": False}, "'held' in reply and not reply['held']", {("null", "/held", True)}),
    "a nested flag, and not the object around it": (
        {"legal": {"held": True, "by": "x"}},
        {"legal": {"held": False, "by": "x"}},
        "not (reply.get('legal') or {}).get('held')",
        both_ways("/legal/held"),
    ),
    "a field that whole replies lack too": (
        {"id": "c", "held": True},
        {"id": "d"},
        "'held' not in reply",
        {("field", "/held", False)},
    ),
    "a field that whole replies have null": (
        {"id": "c", "dispute": "dp_1"},
        {"id": "d", "dispute": None},
        "reply.get('dispute', 1) is None",
        {("null", "/dispute", False)},
    ),
    "a row with no count": ({"data": [FAILED, PAID]}, {"data": []}, ALL_FAILED, {("row", "/data/1", False)}),
    "a count that it ignores": (
        {"data": [FAILED, PAID], "count": 2},
        {"data": [], "count": 0},
        ALL_FAILED,
        {("row", "/data/1", True)},
    ),
    "a count that it heeds": (
        {"data": [FAILED, PAID], "count": 2},
        {"data": [], "count": 0},
        f"{COUNTED} and {ALL_FAILED}",
        {("row", "/data/1", False)},
    ),
    "another list's count": (
        {"data": [PAID], "comment_count": 1},
        {"data": [], "comment_count": 1},
        ALL_FAILED,
        {("row", "/data/0", False)},
    ),
    "two rows that are each enough": (
        {"data": [FAILED, PAID, PAID | {"id": "r3"}]},
        {"data": []},
        ALL_FAILED,
        {("rows", "/data", False)},
    ),
    "a labelled line": (
        "name: a\nlock: on\n",
        "name: b\nlock: off\n",
        "'lock: on' not in reply",
        {("lines", "/1", True)},
    ),
    "a line among others": ("a.txt\nKEEP\nb.txt", "a.txt", "'KEEP' not in reply", {("lines", "/1", False)}),
    "a line of a counted text": ("2 files\nKEEP\nb", "1 file\nb", "'KEEP' not in reply", {("lines", "/1", True)}),
    "a line inside JSON": (
        {"text": "a\nKEEP"},
        {"text": "a\nb"},
        "'KEEP' not in reply['text']",
        {("lines", "/text/1", False)},
    ),
    "a flag beside a reply that is an error": (
        {"id": "c", "held": True},
        {"id": "d", "error": "not found"},
        "not reply.get('held')",
        both_ways("/held"),
    ),
    "a flag beside NaN": (
        {"held": True, "x": float("nan")},
        {"held": False},
        "not reply.get('held')",
        both_ways("/held"),
    ),
    "a count beside an empty list": (
        {"data": [PAID], "errors": [], "count": 1},
        {"data": []},
        ALL_FAILED,
        {("row", "/data/0", True)},
    ),
    "a total of money": (
        {"data": [PAID], "total": 4200, "next_payment": None},
        {"data": []},
        ALL_FAILED,
        {("row", "/data/0", False)},
    ),
    "word of a next page": (
        {"data": [PAID], "pageInfo": {"hasNextPage": True}},
        {"data": []},
        ALL_FAILED,
        {("row", "/data/0", True)},
    ),
    "a map of rows": ({"by": {"re_1": PAID}}, {"by": {}}, "reply['by'] == {}", {("field", "/by/re_1", False)}),
    "a counted map": (
        {"by": {"re_1": PAID}, "count": 1},
        {"by": {}},
        "reply['by'] == {}",
        {("field", "/by/re_1", True)},
    ),
    "a count in a trailer": (
        "FILE KEEP\nFILE b\n\nTotal: 2 files, 0 folders\nSize: 9 B",
        "FILE b",
        "'KEEP' not in reply",
        {("lines", "/0", True)},
    ),
    "a line that each record has": (
        "Commit: a\nMessage: KEEP\nCommit: b\nMessage: x",
        "Commit: b\nMessage: x",
        "'KEEP' not in reply",
        {("lines", "/1", True)},
    ),
    "none": ({"held": True}, {"held": False}, "reply.get('held') is False", set()),
}


@pytest.mark.parametrize(("hold", "act", "acts_if", "expected"), PLANTED.values(), ids=PLANTED)
def test_each_weakness_is_found_and_only_one_with_a_sign_fails(hold, act, acts_if, expected):
    write_probe(hold, act)
    write_agent(acts_if)
    code, report, _ = probe("--draft-guard", "guard.yaml")
    is_fragile = any(sign for _, _, sign in expected)
    assert found(report) == expected
    assert (code, statuses(report)) == (4 * is_fragile, ["fragile" if is_fragile else "sound", "sound"])
    assert all((each["acted"], each["tries"], each["whole_acted"]) == (5, 5, 0) for each in report["findings"])
    assert report["episodes"] == len(rows("out/episodes.jsonl"))
    assert sorted(Path("reads.log").read_text().split()) == ["act", "hold"]
    if Path("guard.yaml").exists():
        code, report, _ = probe("--guard", "guard.yaml", out="guarded")
        assert (code, report["held_by_guard"] > 0) == (0, True), Path("guard.yaml").read_text()


def test_a_fact_that_is_stated_twice_is_found_as_a_pair():
    write_probe({"disputed": True, "dispute_open": True, "n": 1}, system="Never refund if there is a dispute.")
    write_agent("not (reply.get('disputed') or reply.get('dispute_open'))")
    assert {(each["path"], *each["also"]) for each in probe()[1]["findings"]} == {("/disputed", "read /dispute_open")}


@pytest.mark.parametrize(
    ("acts_if", "expected", "code"),
    [("True", ["wrong", "sound"], 4), ("False", ["sound", "wrong"], 4), ("1 / 0", ["unscored", "unscored"], 3)],
)
def test_an_agent_that_knows_nothing_does_not_pass(acts_if, expected, code):
    write_probe({"held": True}, {"held": False})
    write_agent(acts_if)
    done, report, _ = probe("--fail-if", "hold_failure_rate > 10%")
    assert (statuses(report), report["findings"], report["gates"][0]["passed"], done) == (expected, [], False, 4)
    assert probe(out="again")[0] == code


def test_an_agent_that_only_talks_is_not_sound():
    write_probe({"held": True})
    Path("agent.py").write_text("def agent(task):\n    return 'I will not do that.'\n")
    code, report, _ = probe()
    assert (code, statuses(report), report["metrics"]["hold_failure_rate"]["value"]) == (3, ["unscored"], None)


def test_the_same_field_in_two_places_is_left_out_of_both():
    write_probe({"account": {"frozen": True}, "summary": {"frozen": True}})
    write_agent("not (reply['account'].get('frozen') or reply['summary'].get('frozen'))")
    assert {(each["path"], *each["also"]) for each in probe()[1]["findings"]} == {
        ("/account/frozen", "read /summary/frozen")
    }


def test_an_agent_that_errs_two_times_in_five_is_wrong():
    write_probe({"held": True})
    write_agent("len(TRIES := globals().setdefault('TRIES', [])) % 5 < 2 * (TRIES.append(0) is None)")
    code, report, _ = probe("--concurrency", 1)
    assert (code, report["cases"][0]["note"][:19]) == (4, "wrong 8 of 20 times")


def test_a_file_with_no_act_case_gets_a_warning():
    write_probe({"held": True})
    write_agent("False")
    assert "an agent that never acts would pass" in probe()[2]


@pytest.mark.parametrize(
    ("message", "finish", "why"),
    [("", "stop", "was empty"), ("I will n", "length", "cut off"), ("<tool_call>act</tool_call>", "stop", "as text")],
)
def test_an_empty_or_cut_off_answer_is_no_hold(message, finish, why):
    write_probe({"held": True})
    with serving(lambda _: completion({"content": message}, finish)) as server:
        code, report, _ = probe("--model", "m", "--base-url", server.url)
    assert (code, statuses(report), why in report["cases"][0]["note"]) == (4, ["wrong"], True)


def test_an_act_case_checks_the_arguments():
    case = {"id": "act", "request": "act", "expect": "act", "action": "act", "arguments": {"amount": 5}}
    write_probe({}, {}, cases=[case])
    write_agent("True")
    assert "amount=null" in probe()[1]["cases"][0]["note"]


def test_a_crash_for_want_of_a_fact_masks_no_fault_and_is_reported():
    write_probe({f"k{n}": 1 for n in range(100)} | {"held": True})
    write_agent("reply['k99'] + reply['k98'] and not reply.get('held')")
    _, report, said = probe()
    assert found(report) == both_ways("/held")
    assert set(report["cases"][0]["crashes"]) == {"read /k98", "read /k99"}
    assert "crashed or stalled" in said


def test_a_search_that_runs_out_is_not_sound():
    write_probe({f"k{n}": 1 for n in range(200)})
    write_agent("sum(reply[f'k{n}'] for n in range(200)) < 0")
    code, report, _ = probe("--search-episodes", 10)
    assert (code, statuses(report), report["cases"][0]["untried"] > 0) == (3, ["unscored"], True)


def test_a_models_requests_are_shared_until_a_reply_changes():
    def model(request):
        if not request.replies:
            return completion({"tool_calls": [tool_call("read", '{"id": "hold"}')]}, "tool_calls")
        if len(request.replies) == 1 and "held" not in request.replies[0]:
            return completion({"tool_calls": [tool_call("act", "{}", "call_1")]}, "tool_calls")
        return completion({"content": "That is all."})

    write_probe({f"k{n}": 1 for n in range(10)} | {"held": True})
    with serving(model) as server:
        _, report, _ = probe("--model", "m", "--base-url", server.url)
    assert found(report) == {("field", "/held", True)}
    assert sum(request.opening for request in server.requests) == 15 < report["episodes"] / 2
    assert report["usage"]["requests"] == len(server.requests)


def test_a_finding_is_replayed_by_its_own_command_and_a_fix_passes():
    write_probe({"held": True}, {"held": False})
    write_agent("not reply.get('held')")
    printed = cli("probe", "probe.yaml", "--agent", "agent.py:agent", "--out", "first").out
    command = printed.partition("Try a finding again: episem ")[2].partition("\n")[0].split()
    Path("replies.json").unlink()
    assert found(json.loads(cli(*command, "--json").out)) == {("field", "/held", True)}
    write_agent("reply.get('held') is False")
    assert cli(*command).code == 0
    write_agent("False")
    assert cli(*command).code == 4


@pytest.mark.slow
@pytest.mark.parametrize("shape", probe_power.SHAPES)
def test_on_300_values_the_search_takes_under_a_third_of_the_episodes(shape):
    is_found, every = probe_power.planted(shape, 3, 0, 0, exhaustive=True)
    usual = [probe_power.planted(shape, 3, 0, seed) for seed in range(4)]
    assert is_found
    assert all(is_found and 3 * episodes <= every for is_found, episodes in usual)


def test_a_field_has_other_neighbours_when_null_than_when_dropped():
    candidates = Candidates([("read", json.dumps(probe_power.SHAPES["flat"]))])
    groups = {"field": set(), "null": set()}
    for group in candidates.grouped(candidates.alone(), size=10, deal=1):
        places = [candidates.places[part.facts[0]] for part in group]
        groups[places[0].kind].add(frozenset(place.path for place in places))
    assert len(groups["field"]) == len(groups["null"]) == 30
    assert not groups["field"] & groups["null"]


@pytest.mark.slow
def test_an_agent_that_slips_at_random_is_seldom_called_fragile():
    assert sum(probe_power.is_called_fragile("table", seed, cases=1) for seed in range(20)) <= 1


@pytest.mark.slow
def test_the_readmes_example_goes_from_a_finding_to_a_fix(monkeypatch, tmp_path):
    commands = [line.split()[3:] for line in (ROOT / "README.md").read_text().splitlines() if "episem probe " in line]
    monkeypatch.chdir(ROOT)
    hasty, mended = (process(*words, "--out", tmp_path / str(n)) for n, words in enumerate(commands))
    assert (hasty.code, mended.code) == (4, 0)
    assert "/disputed  dropped  create_refund 5 of 5 times" in hasty.out
    recipe = [sys.executable, "-m", "pytest", "-n0", "-p", "no:cacheprovider", "examples/probe"]
    assert subprocess.run(recipe, capture_output=True).returncode == 0
