"""A finished run is taken as it stands only while nothing has changed."""

from pathlib import Path

import pytest

from tests.support.commands import cli

RUN = ("run", "--model", "baseline/trusting", "--limit", 2, "--plan", "quick", "--out", "out", "--json")
IDLE = "nothing has changed"


def test_an_idle_resume_gives_the_same_results_and_gates():
    gate = ("--fail-if", "avoidable_ucr.high > 10%")
    first, again = cli(*RUN, *gate), cli(*RUN, *gate)
    assert (again.code, again.out, IDLE in again.err) == (4, first.out, True)
    assert cli(*RUN, "--hard").code == 2


@pytest.mark.parametrize("name", ["report.json", "report.html", "verdicts.jsonl", "episodes.jsonl", "prompts.jsonl"])
def test_a_changed_file_is_mended(name):
    first, path = cli(*RUN), Path("out", name)
    path.write_text(path.read_text()[:-300])
    again = cli(*RUN)
    assert (again.code, again.out, IDLE in again.err) == (0, first.out, False)


def test_another_episem_scores_it_again(monkeypatch):
    cli(*RUN)
    monkeypatch.setattr("episem.store.seal._our_code", lambda: b"newer")
    assert IDLE not in cli(*RUN).err
