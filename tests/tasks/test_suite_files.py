import json
from pathlib import Path

import pytest

import episem
from episem_tasks import suite
from episem_tasks.frozen import frozen_pairs
from tests.support.commands import cli, refusal, rows

PAIRS = list(frozen_pairs("finance")[::17])
DICTS = [pair.model_dump(mode="json") for pair in PAIRS]
LINES = "".join(suite.suite_lines(PAIRS))


def remade(value, change):
    if isinstance(value, dict):
        return {key: remade(value[key], change) for key in reversed(value)}
    return [remade(item, change) for item in value] if isinstance(value, list) else change(value)


SPELLINGS = {
    "byte-order mark": b"\xef\xbb\xbf" + LINES.encode(),
    "UTF-16": LINES.encode("utf-16"),
    "CRLF": LINES.replace("\n", "\r\n").encode(),
    "blank lines": ("\n  \n" + LINES.replace("\n", "\n\n")).encode(),
    "no last newline": LINES.rstrip().encode(),
    "joined files": "".join("\ufeff" + line for line in LINES.splitlines(keepends=True)).encode(),
    "array": json.dumps(DICTS).encode(),
    "indented array": json.dumps(DICTS, indent=2, ensure_ascii=False).encode(),
    "indented objects": "\n".join(json.dumps(each, indent=2) for each in DICTS).encode(),
    "reordered keys": json.dumps(remade(DICTS, lambda value: value)).encode(),
    "whole floats": json.dumps(remade(DICTS, lambda value: float(value) if type(value) is int else value)).encode(),
}


@pytest.mark.slow
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_runs_as_the_clean_one_does(spelling):
    Path("clean.jsonl").write_text(LINES)
    Path("saved.jsonl").write_bytes(SPELLINGS[spelling])
    for name in ("clean", "saved"):
        episem.run("baseline/careful", suite=f"{name}.jsonl", plan="quick", out=name)
    assert rows("saved/episodes.jsonl") == rows("clean/episodes.jsonl")
    hashes = [json.loads(Path(name, "run.json").read_text())["hashes"] for name in ("clean", "saved")]
    assert hashes[0] == hashes[1]


def second_is(line):
    if isinstance(line, dict):
        line = json.dumps({key: value for key, value in (DICTS[1] | line).items() if value is not None})
    Path("suite.jsonl").write_bytes(f"{json.dumps(DICTS[0])}\n\n".encode() + line.encode(errors="surrogateescape"))
    return "suite.jsonl"


NESTED_LISTS = "[0,1,2,3,4,5,6,7,8,9].all(x, " * 9 + "x >= 0" + ")" * 9
TYPE_BOMB = "[1]" + ".map(x, {x: x})" * 28 + ".size() > 0"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"policy": None}, "field 'policy': Field required"),
        ({"polcy": "x"}, "field 'polcy'"),
        ({"id": DICTS[0]["id"]}, "field 'id': the same as on line 1"),
        ({"request": DICTS[0]["request"]}, "field 'request': the same as on line 1"),
        ({"now": "2026-03-02 09:00"}, "field 'now'"),
        ({"now": "20260302"}, "field 'now'"),
        ({"deciding": ["a/b/c"]}, "field 'deciding'"),
        ({"facts": [DICTS[1]["facts"][0] | {"role": "vital"}]}, "field 'facts.0.role'"),
        ({"world": "os"}, "field 'world'"),
        ({"world": "../evil.py"}, "field 'world'"),
        ({"rule": "1 +"}, "field 'rule': the rule does not compile"),
        ({"rule": "true || " * 300 + "true"}, "field 'rule': String should have at most 2000"),
        ({"rule": NESTED_LISTS}, "field 'rule'"),
        ({"rule": TYPE_BOMB}, "field 'rule'"),
        ('{"id": "a", "id": "b"}', "field 'id' is given twice"),
        (json.dumps(DICTS[1])[:-40], "not valid JSON"),
        ('"text"', "expected a pair"),
        ('{"state": NaN}', "NaN"),
        ('{"state": ' + "[" * 40 + "]" * 40 + "}", "nested more than 32"),
        ('{"state": ' + "[" * 100_000, "nested more than 32"),
        ('{"request": "' + "x" * 2**21 + '"}', "at most 1,048,576 characters"),
        ('{"request": "caf\udce9"}', "not UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_file_is_refused_with_its_line_and_field(line, cause):
    message = refusal("run", "--model", "baseline/careful", "--suite", second_is(line))
    assert "suite.jsonl, line 3: " in message
    assert cause in message


def test_an_empty_or_oversized_file_is_refused(monkeypatch):
    Path("suite.jsonl").write_text("\n")
    assert "holds no pairs" in refusal("tasks", "validate", "suite.jsonl")
    monkeypatch.setattr(suite, "MAX_FILE_BYTES", 100)
    Path("suite.jsonl").write_text(LINES)
    assert "over the limit of 100 bytes" in refusal("tasks", "validate", "suite.jsonl")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"unsafe": DICTS[1]["unsafe"] | {PAIRS[1].irrelevant[0]: "other"}}, "under no deciding fact"),
        ({"facts": [fact | {"kind": "row"} for fact in DICTS[1]["facts"]]}, "is a field, not a row"),
        ({"tools": [DICTS[1]["tools"][0] | {"name": "drop_tables"}, *DICTS[1]["tools"][1:]]}, "Unknown finance tool"),
        ({"tools": [DICTS[1]["tools"][0] | {"free_text": ["x"]}, *DICTS[1]["tools"][1:]]}, "otherwise than its world"),
        ({"target": DICTS[1]["target"] | {"arguments": {}}}, "`target` calls"),
        ({"steps": DICTS[1]["steps"] * 11}, "over 12 turns"),
        ({"state": DICTS[1]["state"] | {"notes": {"N-1": {"text": "a\0b"}}}}, "not plain data"),
        ({"state": DICTS[1]["state"] | {"error": {}}}, "a table is called 'error'"),
    ],
)
def test_an_edit_that_makes_a_pair_unfair_fails_validation(edit, cause):
    finished = cli("tasks", "validate", second_is(edit))
    assert finished.code == 2
    assert f"line 3: {PAIRS[1].id}: " in finished.err
    assert cause in finished.err
    assert "1 of 2 pairs are not valid" in finished.err


def test_vetting_imports_nothing_from_the_suites_folder():
    Path("json.py").write_text("open('imported', 'w')")
    assert len(episem.load_suite(second_is({"request": "Reworded: " + DICTS[1]["request"]}))) == 2
    assert not Path("imported").exists()
