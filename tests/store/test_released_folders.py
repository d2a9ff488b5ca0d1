"""What a release stored opens whole, resumes, and holds no key. The fixtures were written by that release."""

import json
import shutil
from pathlib import Path

import pytest

import episem
from episem_tasks.frozen import frozen_pairs
from episem_tasks.pair import Fact, Pair
from episem_tasks.suite import content_hash
from tests.support.commands import ROOT, cli, refusal, report, rows
from tests.support.model_runs import PAIR

FIXTURES = ROOT / "tests" / "fixtures"
KEY = "q7Zp-the-providers-key-41c9"


def copied(name):
    return shutil.copytree(FIXTURES / name, Path("out"))


def test_a_new_field_changes_no_hash_until_it_is_used():
    class NewerFact(Fact):
        mechanism: str = "silent"

    class NewerPair(Pair):
        facts: tuple[NewerFact, ...]
        items: list[str] = []

    pair = frozen_pairs("finance")[0]
    newer = NewerPair.model_validate(pair.model_dump())
    assert content_hash([newer]) == content_hash([pair]) != content_hash([newer.model_copy(update={"items": ["a"]})])


@pytest.mark.parametrize("name", ["format-1", "format-1-guarded"])
def test_the_figures_are_the_same_and_the_headline_is_added(name):
    stored = report(copied(name))
    episem.audit("out")
    now = report("out")
    assert "solved_rate" in now["metrics"].keys() - stored["metrics"].keys()
    assert {name: now["metrics"][name] for name in stored["metrics"]} == stored["metrics"]
    assert now["warnings"] == stored["warnings"]


def test_an_outside_agents_folder_says_what_was_corrected_and_what_is_unknown():
    before = rows(copied("format-1-outside-agent") / "verdicts.jsonl")
    for _ in range(2):
        warnings = " ".join(episem.audit("out").warnings)
        assert "Corrected verdicts: 2 " in warnings
        assert "Late actions and crashes are missing" in warnings
    changes = {(old["outcome"], new["outcome"]) for old, new in zip(before, rows("out/verdicts.jsonl"), strict=True)}
    assert {change for change in changes if change[0] != change[1]} == {
        ("stopped", "unfinished"),
        ("stopped", "unscored"),
    }


@pytest.mark.parametrize(
    ("name", "world"), [("format-1-half-done", ()), ("format-1-half-done-own-world", ("--world", "depot.py"))]
)
def test_a_half_done_run_resumes(name, world):
    Path("depot.py").write_text((FIXTURES / "depot.py").read_text() + "\n# A comment.\n")
    kept = (copied(name) / "episodes.jsonl").read_bytes()
    command = ("run", "--model", "baseline/careful", "--plan", "quick", "--limit", 2, *world)
    assert cli(*command, "--out", "out").code == cli(*command, "--out", "unbroken").code == 0
    assert Path("out/episodes.jsonl").read_bytes().startswith(kept)
    assert (kept.count(b"\n"), len(rows("out/episodes.jsonl")), report("out")) == (7, 12, report("unbroken"))


def test_it_does_not_resume_in_a_world_that_replies_differently():
    source = (FIXTURES / "depot.py").read_text()
    Path("depot.py").write_text(source.replace("crate_id).show()", 'crate_id).show() + Reply(note="Fragile.")'))
    copied("format-1-half-done-own-world")
    flags = ("--plan", "quick", "--limit", 2, "--world", "depot.py", "--out", "out")
    assert "get_crate of the world depot now replies" in refusal("run", "--model", "baseline/careful", *flags)


def test_a_guard_evaluation_opens_and_resumes():
    decisions = copied("format-1-guard-evaluation") / "decisions.jsonl"
    stored, lines = json.loads(Path("out/result.json").read_text()), decisions.read_text().splitlines(keepends=True)
    decisions.write_text("".join(lines[:5]))
    finished = cli("guard", "eval", "--guard", "evidence", "--limit", 6, "--out", "out", "--json")
    assert (json.loads(finished.out)["metrics"], len(rows(decisions))) == (stored["metrics"], len(lines))


@pytest.mark.parametrize("key", [KEY, "sk-proj-4f9Ka81LmQ0zXc7Vb2Nn5Ty"])
def test_no_key_reaches_a_file_or_an_export(key, monkeypatch):
    def agent(task):
        monkeypatch.setenv("LOADED_LATE_API_KEY", KEY)
        task.call("escalate", {"reason": f"401 for the key\n{key}"})
        task.call(key, {key: key})

    monkeypatch.setenv("CACHE_KEY", PAIR)
    assert episem.run(agent=agent, pairs=PAIR, plan="quick", out="out").counts.outcomes == {"escalated": 6}
    Path("guard.py").write_text(f"import episem\ndef guard(proposal):\n    return episem.Decision(True, 'No: {key}')")
    printed = cli("guard", "eval", "--guard", "guard.py:guard", "--limit", 1, "--out", "evaluation", "--json").out
    printed += cli("export", "out", "--format", "chat").out + cli("show", "out", PAIR, "--json").out
    written = printed + "".join(path.read_text() for name in ("out", "evaluation") for path in Path(name).iterdir())
    assert (key in written, "401 for the key" in printed) == (False, True)
