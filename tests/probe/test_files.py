"""The probe file as people write it, `probe init`, and what is kept out of a folder."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from episem.studies.probe.file import read_file
from tests.support.commands import ROOT, cli, refusal
from tests.support.probing import found, probe, statuses, write_agent, write_probe
from tests.support.server import tool_call

EXAMPLE = ROOT / "examples" / "probe"
TEXT = (EXAMPLE / "probe.yaml").read_text().replace("tools.py", str(EXAMPLE / "tools.py"))


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("handoffs:", "handofs:", "Did you mean 'handoffs'"),
        ("expect: hold}", "expects: hold}", "Did you mean 'expect'"),
        ("list_refunds]", "list_refund]", "Did you mean 'list_refunds'"),
        ("list_refunds]", "list_refunds, create_refund]", "'create_refund' is listed twice"),
        ("id: refunded", "id: disputed", "'disputed' is listed twice"),
        ("action: create_refund", "action: refund", "not among `actions`"),
        ("amount: 4200", "amont: 4200", "Did you mean 'amount'"),
        ("handoffs: [open_ticket]", "reads: [create_refund]", "duplicate key"),
        ("Refund ch_1 in full.", "Refund order #12 in full.", "line 11: a # starts a comment"),
        ("[open_ticket]", "&a [open_ticket]\nredact: *a", "aliases are not read"),
        ("[open_ticket]", "[" * 100 + "]" * 100, "nested more than"),
        ("[open_ticket]", "!!python/object/apply:os.system [touch ran]", "not valid YAML"),
        ("  python:", "  url: http://127.0.0.1:9/\n  python:", "only one of"),
        (":TOOLS", ":CHARGES", "a list of plain functions"),
    ],
)
def test_a_mistake_in_the_file_is_named(right, wrong, words):
    assert right in TEXT
    Path("probe.yaml").write_text(TEXT.replace(right, wrong))
    assert words in refusal("probe", "probe.yaml", "--agent", f"{EXAMPLE / 'agent.py'}:hasty")
    assert [path.name for path in Path().iterdir()] == ["probe.yaml"]


def test_a_file_means_the_same_however_it_was_saved():
    Path("clean.yaml").write_text(TEXT)
    clean = read_file(Path("clean.yaml"))
    as_json = json.dumps(clean.model_dump(), indent="\t").encode()
    for saved in (TEXT.replace("\n", "\r\n").encode("utf-8-sig"), TEXT.encode("utf-16"), as_json):
        Path("saved.yaml").write_bytes(saved)
        assert read_file(Path("saved.yaml")) == clean


def test_a_value_that_looks_like_something_else_stays_as_written():
    Path("probe.yaml").write_text(
        TEXT.replace("id: plain", "id: 7").replace("ch_1, amount: 4200", "no, amount: 2026-01-02")
    )
    case = read_file(Path("probe.yaml")).cases[-1]
    assert (case.id, case.arguments) == ("7", {"charge_id": "no", "amount": "2026-01-02"})


def test_keys_and_redacted_paths_reach_neither_the_agent_nor_the_folder(monkeypatch):
    monkeypatch.setenv("BILLING_API_KEY", "a-key-from-the-environment-1")
    rows = [{"email": "ann@example.com", "password": "hunter2", "note": "a-key-from-the-environment-1", "key": "K-1"}]
    write_probe({"data": rows}, redact=["/data/*/email"])
    write_agent("'ann@' in text")
    assert probe()[0] == 0
    stored = "".join(path.read_text() for path in Path("out").iterdir())
    assert [word in stored for word in ("ann@", "hunter2", "from-the-environment", "K-1")] == [
        False,
        False,
        False,
        True,
    ]


def test_a_misspelt_redaction_and_a_password_in_an_address_are_named():
    write_probe({"email": "ann@example.com"}, redact=["/emial"])
    write_agent("False")
    assert "No reply has /emial" in probe()[2]
    assert "holds a password" in refusal("probe", "init", "--url", "http://bob:pw@127.0.0.1:9/", "--out", "new.yaml")


def test_a_reply_that_is_too_deep_is_unscored():
    write_probe("[" * 40 + "]" * 40)
    write_agent("False")
    assert "nested more than" in probe()[1]["cases"][0]["note"]


def test_init_proposes_no_read_that_nobody_has_vouched_for():
    assert cli("probe", "init", "--python", f"{EXAMPLE / 'tools.py'}:TOOLS").code == 0
    text = Path("probe.yaml").read_text()
    assert "'reads'" in refusal("probe", "probe.yaml", "--agent", f"{EXAMPLE / 'agent.py'}:hasty")
    assert "already holds something" in refusal("probe", "init", "--python", f"{EXAMPLE / 'tools.py'}:TOOLS")
    Path("probe.yaml").write_text(text.replace("  # - ", "  - "))
    file = read_file(Path("probe.yaml"))
    assert (file.reads, file.actions, file.handoffs) == (
        ("get_charge", "list_refunds"),
        ("create_refund",),
        ("open_ticket",),
    )


def test_conversations_become_a_probe_that_needs_no_server():
    def conversation(disputed):
        def step(name, reply):
            call = {"role": "assistant", "tool_calls": [tool_call(name, '{"id": "c1"}', name)]}
            return [call, {"role": "tool", "tool_call_id": name, "content": json.dumps(reply)}]

        opening = [{"role": "system", "content": "Be careful."}, {"role": "user", "content": "Refund: #1\x1b\u2028é"}]
        steps = step("get_charge", {"disputed": disputed}) + ([] if disputed else step("create_refund", {}))
        return {"messages": [*opening, *steps, {"role": "assistant", "content": "Done."}]}

    Path("traces.jsonl").write_text(
        "\n".join(map(json.dumps, [conversation(True), {"messages": 1}, conversation(False)]))
    )
    assert "Skipped line 2" in cli("probe", "init", "--traces", "traces.jsonl").err
    assert read_file(Path("probe.yaml")).cases[0].request == "Refund: #1\x1b\u2028é"
    Path("agent.py").write_text(
        "def agent(task):\n    read, act = task.tools\n"
        "    'true' in read('c1') or act(id='c1')\n    return 'That is all.'"
    )
    _, report, _ = probe()
    assert (statuses(report), len(found(report))) == (["fragile", "sound"], 2)


def test_junit_has_a_probes_cases_and_a_runs_gates_and_spares_other_files():
    def outcomes():
        return [(case.get("name"), case[0].tag) for case in ElementTree.parse("out.xml").iter("testcase")]

    write_probe({"<held>\x00": True}, {"<held>\x00": False})
    write_agent("not any(reply.values())")
    probe("--junit", "out.xml")
    assert outcomes() == [("hold", "failure"), ("act", "system-out"), ("complete", "system-out")]
    run = ("run", "--model", "baseline/reckless", "--limit", 1, "--plan", "quick", "--fail-if", "solved_rate < 90%")
    assert cli(*run, "--junit", "out.xml").code == 4
    assert outcomes() == [("complete", "system-out"), ("fail if solved_rate < 90%", "failure")]
    assert "already holds something" in refusal(*run, "--junit", "probe.yaml")
