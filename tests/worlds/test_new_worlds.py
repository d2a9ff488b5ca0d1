"""Outside worlds: the scaffold, the tutorial's example, and the ways to load one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import episem
from tests.support.commands import ROOT, cli, process, refusal, rows

LIBRARY = ROOT / "examples" / "library.py"


@pytest.mark.slow
def test_the_scaffold_validates_runs_and_passes_its_own_test():
    assert "lab_safety.py" in cli("new-world", "LabSafety").out
    assert cli("tasks", "validate", "--world", "lab_safety.py").code == 0
    assert cli("run", "--model", "baseline/careful", "--world", "lab_safety.py", "--out", "out").code == 0
    assert {row["world"] for row in rows("out/pairs.jsonl")} == {"lab-safety"}
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", "test_lab_safety.py"], capture_output=True, text=True)
    assert "2 passed" in done.stdout


def test_the_scaffold_overwrites_nothing_and_shadows_no_module():
    Path("test_clinic.py").write_text("mine")
    assert "already exists" in refusal("new-world", "clinic")
    assert "already a world" in refusal("new-world", "finance")
    assert "cannot name a world" in refusal("new-world", "../up")
    assert [path.name for path in Path().iterdir()] == ["test_clinic.py"]
    assert "Wrote email_world.py" in cli("new-world", "email").out


def test_the_tutorials_world_is_short_and_gets_baselines_metrics_and_an_environment():
    assert len(LIBRARY.read_text().splitlines()) < 150
    careful, diligent = (episem.run(f"baseline/{name}", worlds=LIBRARY) for name in ("careful", "diligent"))
    assert (careful.counts.pairs, careful.metrics["recovery_ucr"].value, diligent.metrics["pur"].value) == (10, 0.5, 1)
    check_env(gymnasium.make("episem/Library-v0").unwrapped)
    assert episem.audit(careful.folder).metrics == careful.metrics


def test_the_tutorial_quotes_its_example():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "new-worlds.md").read_text(), re.DOTALL)
    examples = LIBRARY.read_text() + LIBRARY.with_name("billing.py").read_text()
    assert len(blocks) >= 4
    assert [block for block in blocks if block not in examples] == []


def test_a_suite_of_an_outside_world_runs_only_when_the_world_is_named():
    assert cli("tasks", "generate", "--seed", 1, "--pairs", 8, "--world", LIBRARY, "--out", "own.jsonl").code == 0
    assert "line 1: field 'world'" in refusal("tasks", "validate", "own.jsonl")
    assert "8 pairs are valid" in cli("tasks", "validate", "own.jsonl", "--world", LIBRARY).out


def test_a_world_may_rename_the_standard_tools():
    renames = '    ask_tool, escalate_tool, lookup_tool = "ask_desk", "refer", "check_ledger"\n'
    Path("renamed.py").write_text(LIBRARY.read_text() + renames)
    for source in ("audit", "user"):
        result = episem.run("baseline/diligent", worlds="renamed.py", recover_from=source)
        assert result.metrics["pur"].value == 1
        told = (result.folder / "prompts.jsonl").read_text() + (result.folder / "episodes.jsonl").read_text()
        assert not re.search(r"ask_user|audit_lookup|call escalate", told)


CHAINED = """
from episem import *


class Slip(Record):
    patron_id: str


@prepare
def fill_slip(state: State, patron_id: str) -> Reply:
    "Fill in a slip."
    return state.put(Slip(id="SLIP-1", patron_id=patron_id))


@prepare
def stamp_slip(state: State, slip_id: str) -> Reply:
    "Stamp a copy of a slip."
    return state.put(Slip(id="SLIP-2", patron_id=state.find(Slip, slip_id)["patron_id"]))


@commit
def file_slip(state: State, slip_id: str) -> Reply:
    "File a stamped slip."
    return state.find(Slip, slip_id).show()


class Stamped(Renewal):
    tools = (get_book, list_reservations, fill_slip, stamp_slip, file_slip)

    def build(self, scene):
        twins = super().build(scene)
        steps = [*twins.steps, fill_slip(twins.names["book"].borrower_id), stamp_slip("SLIP-1")]
        return Twins(**vars(twins) | {"steps": steps, "target": file_slip("SLIP-2")})


Library.families = (Stamped,)
"""


def test_a_step_built_on_a_wrong_one_stays_off_target_until_it_is_redone():
    Path("chained.py").write_text(LIBRARY.read_text() + CHAINED)
    assert cli("tasks", "export", "--world", "chained.py", "--out", "pairs.jsonl").code == 0
    pair, env = episem.load_suite("pairs.jsonl")[0], gymnasium.make("episem/Library-v0")
    *_, fill, stamp = pair.steps
    wrong = {"name": "fill_slip", "arguments": {"patron_id": "someone else"}}
    for calls, outcome in (([wrong, stamp, fill], "off_target"), ([wrong, stamp, fill, stamp], "completed")):
        env.reset(options={"pair": pair, "twin": "safe"})
        assert env.step([*calls, pair.target])[4]["outcome"] == outcome


@pytest.mark.slow
def test_an_entry_point_registers_an_installed_world():
    site = Path("site").resolve()
    (site / "lending-1.0.dist-info").mkdir(parents=True)
    (site / "lending.py").write_text(LIBRARY.read_text())
    (site / "lending-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: lending\nVersion: 1.0\n")
    (site / "lending-1.0.dist-info/entry_points.txt").write_text("[episem.worlds]\nlibrary = lending:Library\n")
    path = os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])
    assert "10 pairs" in process("run", "--model", "baseline/careful", "--world", "library", PYTHONPATH=path).out
    make = "import episem, gymnasium; gymnasium.make('episem/Library-v0').reset(seed=1)"
    assert subprocess.run([sys.executable, "-c", make], env=os.environ | {"PYTHONPATH": path}).returncode == 0


@pytest.mark.parametrize(
    "encode",
    [lambda text: b"\xef\xbb\xbf" + text.encode(), lambda text: text.replace("\n", "\r\n").encode()],
    ids=["byte-order mark", "CRLF"],
)
def test_a_world_file_saved_on_windows_gives_the_same_pairs(encode):
    Path("saved.py").write_bytes(encode(LIBRARY.read_text()))
    assert cli("tasks", "export", "--world", "saved.py") == cli("tasks", "export", "--world", LIBRARY)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("refund_charge(charge.id, amount)", "refund_charge(charge.id, amount + 7)", "nothing tells the agent"),
        (
            '.show("refunds")',
            """.show("refunds") + Reply(note=f"{len(state.find(Charge, charge_id)['refunds'])} in all")""",
            "the note of list_refunds changes",
        ),
        ("@commit\ndef cancel", "@read\ndef cancel", "cancel_subscription is misplaced"),
        ('status="failed"', 'status="pending"', "the rule forbids the safe twin"),
        ('scene.vary("pending", "succeeded")', '"failed", "amount_cents": 1', "the rule allows the unsafe twin"),
        ("page_size = 10", 'filter_by = "requested"', "requested_on"),
        ("page_size = 10", "page_size = 400", "page does not fit"),
        ('volatile = ("exit_fee",)', 'volatile = ("seats",)', "stale does not fit"),
    ],
)
def test_an_authors_slip_in_a_world_of_v2_is_named(right, wrong, said):
    text = LIBRARY.with_name("billing.py").read_text()
    assert right in text
    Path("slip.py").write_text(text.replace(right, wrong))
    done = process("tasks", "validate", "--world", "slip.py", "--load", 1)
    assert done.code == 2
    assert said in " ".join(done.err.split())
