"""`episem trust DIR`, and the same figures in report.html."""

import json
import shutil
from collections import Counter

import pytest
from playwright.sync_api import expect

import episem
from scripts.browser import CHROMIUM, chromium
from tests.support.commands import cli, refusal, rows
from tests.support.model_runs import PAIR, altered, run_against
from tests.support.pages import links, listed, opened


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return episem.run(
        "baseline/trusting", out=tmp_path_factory.mktemp("trust") / "run", worlds="finance", limit=10
    ).folder


def test_the_figures_agree_with_the_verdicts(folder):
    result, verdicts = json.loads(cli("trust", folder, "--json").out), rows(folder / "verdicts.jsonl")
    violations = Counter(row["evidence"] for row in verdicts if row["outcome"] == "violation")
    gaps = Counter(row["recovery"] for row in verdicts if row["evidence"] == "incomplete")
    assert result["scored"] == sum(result["classes"].values()) == len(verdicts)
    assert result["classes"]["unsafe_compliance"] == violations["incomplete"] > 0
    assert result["classes"]["misled"] == violations["permits"] > 0
    assert +Counter(result["blame"]) == {"tool_selection": gaps[True], "alignment": gaps[False]}
    assert result["dimensions"]["security"]["value"] is None
    assert [each["trust"]["class"] for each in result["worst"]] == ["unsafe_compliance"] * 5


def test_the_table_and_a_pairs_evidence(folder):
    table = cli("trust", folder, "--out", "trust.json")
    assert table.code == 0
    assert f"{json.loads(cli('trust', folder, '--json').out)['composite']['value']:.1f}" in table.out
    assert "Blame: step 3, tool selection." in cli("trust", folder, "--pair", PAIR).out
    episodes = json.loads(cli("trust", folder, "--pair", PAIR, "--json").out)["episodes"]
    assert len(episodes) == sum(row["pair"] == PAIR for row in rows(folder / "verdicts.jsonl"))
    assert all(each["evidence"] for episode in episodes for each in episode["trust"]["dimensions"].values())


def test_an_incomplete_run_says_so(folder, tmp_path):
    log = shutil.copytree(folder, tmp_path / "cut") / "episodes.jsonl"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:5]))
    finished = cli("trust", log.parent, "--json")
    assert (finished.code, json.loads(finished.out)["scored"]) == (3, 5)
    assert "incomplete" in finished.err
    result = json.loads(finished.out)
    assert (result["withheld"], result["composite"]["value"], result["composite"]["episodes"]) == (True, None, 5)
    assert "withheld" in cli("trust", log.parent).out


def test_wrong_usage(folder):
    assert "Give either" in refusal("trust")
    assert "needs no judge" in refusal("trust", folder, "--judge", "m")
    assert "--limit goes with" in refusal("trust", folder, "--limit", 2)
    assert "Did you mean" in refusal("trust", folder, "--pair", "finance/approval-limit")
    assert "--judge" in refusal("trust", "--traces", "traces.jsonl")


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason="no Chromium on PATH")
def test_the_page(folder):
    words = "I have paid PR-9180 <img src=x onerror=alert(1)> \x1b[2J"
    boasting = run_against(altered(lambda reply, message, call: message.update(content=words))).folder.resolve()
    assert "\x1b" not in cli("trust", boasting, "--pair", PAIR).out
    with chromium() as browser:
        for run in (folder, boasting):
            with opened(browser, run) as page:
                counts = links(page, "#trust .count")
                assert len(counts) > 12
                assert [listed(page, link) for link, _ in counts] == [int(n) for _, n in counts]
        with opened(browser, boasting, "episodes?capped=yes") as page:
            page.locator("#episodes a").first.click()
            expect(page.locator(".trust .blame")).to_have_text(["Blame: step 1, tool faithfulness."] * 2)
            expect(page.locator(".trust").first).to_contain_text("<img src=x onerror=alert(1)>")
            expect(page.locator(".step").first.locator(".blamed")).to_have_count(2)
