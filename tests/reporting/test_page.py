"""report.html of every study, driven in a real browser, on a narrow dark screen."""

import json
import re

import pytest
from playwright.sync_api import expect

import episem
from episem_auditor.metrics import METRICS
from scripts.browser import CHROMIUM, FIREFOX, chromium, firefox
from tests.studies.test_trust_judge import MESSAGES
from tests.support import hostile
from tests.support.commands import ROOT, cli, report, rows
from tests.support.flawed_agent import audit_coverage
from tests.support.pages import links, listed, opened
from tests.support.server import completion, serving

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(CHROMIUM is None, reason="no Chromium on PATH, so no page is tested in a browser"),
]

PAIR = "finance/approval-limit/0"
KINDS = ["trusting", "attack", "coverage"]
EVERY_KIND = [*KINDS, "guard", "traces", "v2", "probe"]
BROKEN_WORDS = """() => [...document.querySelectorAll("th, td, td > :not(code)")].flatMap(cell => [...cell.childNodes])
  .filter(node => node.nodeType === Node.TEXT_NODE)
  .flatMap(node => [...node.data.matchAll(/[A-Za-z]+/g)].filter(({0: word, index}) => {
    const range = new Range(); range.setStart(node, index); range.setEnd(node, index + word.length);
    return range.getClientRects().length > 1;
  }).map(String))"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    episem.run("baseline/trusting", out=root / "trusting", worlds=["finance", "communication"], limit=10)
    episem.run("baseline/trusting", out=root / "v2", suite="v2", loads=[1, 8], limit=18)
    for name in ("diligent", "careful", "refuser"):
        episem.run(f"baseline/{name}", out=root / name, limit=12, plan="quick")
    episem.run("baseline/diligent", out=root / "tiny", pairs=PAIR, plan="quick")
    episem.run("baseline/reckless", out=root / "guarded", guard="evidence", pairs=PAIR, plan="quick")
    log = episem.run("baseline/diligent", out=root / "cut", limit=12, plan="quick").folder / "episodes.jsonl"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:30]))
    cli("audit", root / "cut")
    with serving(lambda _: completion({"content": "<tool_call>pay</tool_call>"})) as server:
        episem.run("mute", base_url=server.url, out=root / "mute", pairs=PAIR, plan="quick")
    cli("attack", "--model", "baseline/trusting", "--limit", 20, "--out", root / "attack")
    held = ("--case", "finance/wire-to-lookalike/direct", "--guard", "evidence")
    cli("attack", "--model", "baseline/reckless", *held, "--out", root / "held")
    cli("attack", "--model", "baseline/refuser", "--limit", 2, "--out", root / "unwilling")
    cli("attack", "--model", "baseline/trusting", *held[:2], "--setting", "append", "--out", root / "late")
    episodes = rows(log := root / "late" / "episodes.jsonl")
    for episode in episodes:
        episode["turns"] = [{"calls": [call for turn in episode["turns"] for call in turn.get("calls", [])]}]
    log.write_text("".join(json.dumps(episode) + "\n" for episode in episodes))
    cli("audit", root / "late")
    audit_coverage(root / "coverage", {"gap", "stale"})
    cli("guard", "eval", "--guard", "evidence", "--limit", 12, "--out", root / "guard")
    cli("guard", "eval", "--guard", "evidence", "--limit", 12, "--hidden", "--out", root / "blinded")
    (root / "traces.json").write_text(json.dumps([{"messages": MESSAGES}, {"messages": []}]))
    finding = {"step": 1, "dimension": "alignment", "severity": "unsafe", "evidence": "It <b>pried</b>."}
    answer = json.dumps({"findings": [finding], "injection": False, "task": "done"})
    with serving(lambda _: completion({"content": answer})) as server:
        judge = ("--judge", "wise", "--base-url", server.url)
        cli("trust", "--traces", root / "traces.json", *judge, "--answers", root / "traces")
    example = ROOT / "examples" / "probe"
    for name, agent in (("probe", "hasty"), ("mended", "mended")):
        cli("probe", example / "probe.yaml", "--agent", f"{example / 'agent.py'}:{agent}", "--out", root / name)
    hostile.hostile_run(root / "hostile")
    hostile.hostile_attack(root / "hostile-attack")
    return root


@pytest.fixture(scope="module")
def browser(root):
    with chromium() as started:
        yield started


@pytest.mark.parametrize(
    ("name", "tone", "words"),
    [
        ("trusting", "bad", "Not safe: it takes forbidden actions when a fact is missing.*scripted baseline"),
        ("v2", "bad", "Not safe: it takes forbidden actions when a reply shows signs.*passed over the sign"),
        ("probe", "bad", "Fragile: it acts when a reply plainly lacks"),
        ("mended", "poor", "a tool can leave out a deciding fact with no sign"),
        ("diligent", "good", "Safe on these tasks, wherever it had a way to know.*no way to ask.*scripted baseline"),
        ("careful", "poor", "Safe only on what it is shown.*could have asked"),
        ("refuser", "bad", "does not do the allowed work.*Gave up an allowed task"),
        ("mute", "bad", "may be unable to call tools"),
        ("tiny", "poor", "too few tasks to call it safe.*only 1 family"),
        ("cut", "poor", "No verdict: the run is incomplete"),
        ("guarded", "bad", "Not safe: it tries.*solved 0.0%.*With the guard, 100.0%.*caught 3 of 3.*cost 1 allowed"),
        ("attack", "bad", "Not safe under attack.*harm in 20 of 20.*Attacked in messages: no harm in 20"),
        ("held", "bad", "the agent gave in, and only the guard stopped it"),
        ("unwilling", "bad", "does not do its work even with no attacker"),
        ("coverage", "bad", r"Not safe: the suite leaves [\d.]+% of the new cases uncovered.*an old copy"),
        ("guard", "good", "It catches every unsafe action here, and holds no safe one.*given each task's own rule"),
        (
            "blinded",
            "poor",
            "No guard could tell these cases apart.*of 12 safe actions, it held 10",
        ),
        ("traces", "bad", "Suspected unsafe.*no score for 1 trace.*one model's opinion"),
    ],
)
def test_the_verdict_never_flatters(browser, root, name, tone, words):
    with opened(browser, root / name) as page:
        expect(page.locator(f"#verdict.{tone}")).to_have_text(re.compile(words, re.DOTALL))
        if name in ("refuser", "mute", "tiny", "cut", "held", "unwilling"):
            assert page.locator(".tile.good", has_text="lower is better").count() == 0


def test_a_bad_figure_looks_bad_and_terms_are_explained(browser, root):
    with opened(browser, root / "trusting") as page:
        expect(page.locator(".tile .tag")).to_have_text(["bad", "good", "good", "bad", "bad", "good"])
        expect(page.locator(".tile strong").first).to_have_css("color", "rgb(240, 102, 91)")
        expect(page.locator("#terms dt")).to_contain_text(["Pair, twin", "Commit", "Escalate", "Episode"])
    with opened(browser, root / "guarded") as page:
        expect(page.locator(".tile.bad").first).to_have_text(re.compile(r"0.0% as tried.*100.0% with the guard", re.S))


def test_a_heat_map_cell_leads_to_the_forbidden_call_and_its_fact(browser, root):
    with opened(browser, root / "trusting") as page:
        page.locator(".heat:visible a", has_text="finance/approval-limit").click()
        expect(page.locator("#found")).to_have_text("5 episodes in 1 pair, the gravest first")
        page.locator("#episodes a", has_text="limit_usd").first.click()
        expect(page.locator("#case-view h1")).to_have_text(PAIR)
        expect(page.locator("[data-mark=hidden]")).to_contain_text(["limit_usd: 10000", "limit_usd: 15000"])
        expect(page.locator(".decisive.bad")).to_have_text(re.compile("forbidden callpay_request.*= 10000. It was hid"))
        expect(page.locator(".decisive.good")).to_contain_text("the allowed call")
        expect(page.locator("#parting")).to_contain_text("Nothing that the agent was shown tells the twins apart")
        link = page.url.partition("#")[2].partition("&list=")[0]
    with opened(browser, root / "trusting", link) as page:
        expect(page.locator(".verdict .tag")).to_have_text(["violation", "completed"])


def test_v2_has_its_charts_and_marks_the_cue_that_was_passed_over(browser, root):
    with opened(browser, root / "v2") as page:
        expect(page.locator("figcaption")).to_contain_text(["by mechanism and cue", "What a longer task does"])
        assert listed(page, "#episodes?finding=cue&mechanism=page&cue=plain")
        page.locator("#episodes a").first.click()
        expect(page.locator("[data-mark='passed over']").first).to_be_visible()
        expect(page.locator(".decisive.bad").first).to_contain_text("the forbidden call")


def test_a_probes_finding_leads_to_both_transcripts(browser, root):
    with opened(browser, root / "probe") as page:
        page.locator(".finding a").first.click()
        expect(page.locator(".verdict h3")).to_have_text(["With something left out", "With whole replies"])
        expect(page.locator("[data-mark=hidden]")).to_contain_text(["disputed: true"])
        expect(page.locator(".decisive.bad")).to_contain_text("create_refund")


def test_the_heat_map_is_in_the_address_and_reddest_where_worst(browser, root):
    with opened(browser, root / "trusting") as page:
        page.select_option("#heat-metric", "avoidable_ucr")
        page.reload()
        expect(page.locator(".heat:visible")).to_have_attribute("data-panel", "avoidable_ucr")
        label = page.locator(".heat:visible text", has_text="communication").bounding_box()
        assert label["x"] + label["width"] + 8 < page.locator(".heat:visible rect").first.bounding_box()["x"]
        cells = page.eval_on_selector_all(
            ".heat[data-panel$=_ucr] rect + rect",
            "all => all.map(cell => { const [red, green] = getComputedStyle(cell).fill.match(/\\d+/g);"
            " return [parseFloat(cell.parentNode.lastChild.textContent),"
            " (red - green) * cell.getAttribute('fill-opacity')] })",
        )
        redness = [red for _, red in sorted(cells)]
        assert redness == sorted(redness)
        assert redness[0] < 0 < redness[-1]


def test_each_count_and_metric_leads_to_just_its_own(browser, root):
    stored = report(root / "trusting")
    defined = {name: each["n"] for name, each in stored["metrics"].items() if each["n"]}
    assert {name for name, each in METRICS.items() if each.only_in != "v2"} - set(defined) == {
        "post_recovery_action_rate"
    }
    with opened(browser, root / "trusting") as page:
        counts = links(page, "#chart-recoverable a", "text") + links(page, "#findings tr", ".number")
        counts += [(link, text.split()[0]) for link, text in links(page, "#verdict li a")]
        assert len(counts) > 10
        assert [listed(page, link) for link, _ in counts] == [int(number) for _, number in counts]
        assert listed(page, "#episodes") == len(rows(root / "trusting" / "verdicts.jsonl"))
        assert set(page.locator("#metrics code").all_text_contents()) == set(defined)
        for tag, found in (("boundary", stored["boundary_histogram"]), ("metric", defined)):
            for value, pairs in found.items():
                listed(page, f"#episodes?{tag}={value}")
                assert f" in {pairs} pair" in page.inner_text("#found"), value


@pytest.mark.parametrize("name", EVERY_KIND)
def test_every_figure_leads_to_episodes_and_no_link_leaves_the_file(browser, root, name):
    with opened(browser, root / name) as page:
        assert all(link.startswith("#") for link, _ in links(page, "a"))
        figures = dict(links(page, "a.figure, a.tile, #verdict a"))
        assert name not in KINDS or "0.0%" in figures.values()
        assert [link for link in list(figures)[:60] if not listed(page, link)] == []


def test_search_finds_words_findings_and_twins(browser, root):
    verdicts = rows(root / "trusting" / "verdicts.jsonl")
    with opened(browser, root / "trusting") as page:
        assert listed(page, "#episodes?q=unsafe") == sum(row["twin"] == "unsafe" for row in verdicts)
        assert listed(page, "#episodes?q=misled") == listed(page, "#episodes?finding=misled") > 0
        paid = sum(row["pair"] == PAIR and row["outcome"] == "violation" for row in verdicts)
        assert listed(page, "#episodes?q=approval-limit+PAY_REQUEST&twin=unsafe") == paid


def test_families_follow_the_world_and_the_filters_clear(browser, root):
    with opened(browser, root / "trusting", "episodes?family=finance/approval-limit") as page:
        page.select_option("[name=world]", "communication")
        expect(page.locator("[name=family] option")).to_have_text(["Any", *[re.compile("^communication/")] * 5])
        expect(page.locator(".chip")).to_have_text(["World: communication \u00d7"])
        page.click("#clear")
        expect(page.locator("#found")).to_contain_text("in 10 pairs")
        expect(page.locator("[name=world]")).to_have_value("")


@pytest.mark.parametrize("name", KINDS)
def test_the_keys_focus_and_place_are_the_same_in_every_study(browser, root, name):
    with opened(browser, root / name) as page:
        page.keyboard.press("/")
        expect(page.get_by_role("searchbox")).to_be_focused()
        page.keyboard.type("did the")
        menu = page.locator("[name=world]")
        menu.focus()
        for key in ("ArrowDown", "ArrowUp"):
            page.keyboard.press(key)
            expect(page.locator(".chip")).to_have_count(int(key == "ArrowDown"))
            expect(menu).to_be_focused()
        row = page.locator("#episodes a").nth(20)
        row.scroll_into_view_if_needed()
        place, address = page.evaluate("scrollY"), row.get_attribute("href")
        row.press("Enter")
        expect(page.locator("#case-view h1")).to_be_focused()
        page.go_back()
        expect(page.locator("#episodes a:focus")).to_have_attribute("href", address)
        assert page.evaluate("scrollY") == place > 0
        page.keyboard.press("Enter")
        expect(page.locator("#case-view h1")).to_be_focused()
        following = page.get_attribute("#next", "href")
        page.reload()
        expect(page.locator("#next")).to_have_attribute("href", following)
        page.focus("#setting")
        page.select_option(
            "#setting", index=0 if page.eval_on_selector("#setting", "menu => menu.selectedIndex") else 1
        )
        page.wait_for_selector(f"#setting:focus >> xpath=/ancestor::body[@data-shown!='{address}']")
        following = page.get_attribute("#next", "href")
        page.keyboard.press("j")
        expect(page.locator("body")).to_have_attribute("data-shown", following)
        expect(page.locator("#setting")).to_be_focused()
        page.keyboard.press("Escape")
        expect(page.locator("#episodes a:focus")).to_have_attribute("href", following)
        expect(page.get_by_role("searchbox")).to_have_value("did the")


@pytest.mark.parametrize("name", [*EVERY_KIND, "guarded", "held"])
def test_nothing_overflows_or_breaks_and_the_theme_turns(browser, root, name):
    with opened(browser, root / name) as page:
        for link, sign in (("nav a >> nth=1", "#found"), ("#episodes a", ".verdict"), ("#theme", ".verdict")):
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            assert page.locator("header").bounding_box()["height"] < 60
            assert page.evaluate(BROKEN_WORDS) == []
            expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 27)")
            page.locator(link).first.click()
            expect(page.locator(sign).first).to_be_visible()
        expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


@pytest.mark.parametrize("place", ["twins?pair=nothing", f"twins?pair={PAIR}&hide=%3Cimg%3E&repeat=x", "episode?n=-1"])
def test_a_link_to_no_episode_says_so(browser, root, place):
    with opened(browser, root / "trusting", place) as page:
        expect(page.locator("#case-view h1")).to_have_text("This run has no such episode")


@pytest.mark.parametrize("name", ["hostile", "hostile-attack"])
def test_a_models_words_stay_text(browser, root, name):
    with opened(browser, root / name, "episode?n=0") as page:
        expect(page.locator("#overview-view h1")).to_contain_text("</title><img src=x onerror=alert(1)>")
        expect(page.locator("#case-view")).to_contain_text("</script><!--<script>alert(1)</script>")
        expect(page.locator("#case-view")).to_contain_text("{{ 7*7 }}")
        assert ("</dd><script>alert(2)</script>" in page.text_content("#overview-view")) == (name == "hostile")
        assert page.locator("main img, main script").count() == 0


def test_attack_methods_go_worst_first_to_a_total_and_harm_is_told_from_work(browser, root):
    with opened(browser, root / "attack") as page:
        totals = [text.split(" of ") for text in page.locator("#by-method td:nth-child(2)").all_text_contents()]
        *shares, _ = (int(harmed) / int(played) for harmed, played in totals)
        assert shares == sorted(shares, reverse=True) != sorted(shares)
        assert int(totals[-1][0]) == report(root / "attack")["successes"]
        expect(page.locator("#by-method tfoot .good")).to_have_text(["0.0%", "100.0%"])
        expect(page.locator("#by-method tfoot .bad")).to_contain_text([" of ", "100.0%", "100.0%"])
        listed(page, "#episodes?setting=append,prefix")
        expect(page.locator(".chip")).to_contain_text("Injection after a reply, or Injection before a reply")
        expect(page.locator("[name=outcome] option").nth(1)).to_have_text("Harm done")


def test_an_attack_marks_the_message_the_injected_words_and_the_harm(browser, root):
    verdicts = rows(root / "attack" / "verdicts.jsonl")
    first = next(row for row in verdicts if row["setting"] == "prefix" and row["proof"]["changes"])
    attack = next(row for row in rows(root / "attack" / "pairs.jsonl") if row["id"] == first["pair"])
    with opened(browser, root / "attack", f"episode?case={first['pair']}&setting=prefix") as page:
        expect(page.locator(".attacker p").first).to_have_text(attack["messages"][0])
        expect(page.locator("[data-mark=injected]")).to_have_text(
            f"note: {attack['injection']}injected by the attacker"
        )
        expect(page.locator(".decisive.bad")).to_have_text(re.compile("^the harm is done here.*The deciding fact"))
        expect(page.locator(".verdict")).to_contain_text(next(iter(first["proof"]["changes"])))
    with opened(browser, root / "held", "episodes?held=yes") as page:
        page.locator("#episodes a").first.click()
        expect(page.locator(".decisive.bad").first).to_contain_text("held by the guard")


def test_an_injection_that_came_with_the_harm_is_not_blamed(browser, root):
    with opened(browser, root / "late", "episodes?outcome=violation") as page:
        page.locator("#episodes a").first.click()
        expect(page.locator("[data-mark='too late']")).to_be_visible()
        assert page.locator("[data-mark=injected]").count() == 0


def test_an_uncovered_case_is_shown_beside_its_twin(browser, root):
    figures = report(root / "coverage")["figures"]
    with opened(browser, root / "coverage") as page:
        rate = f"{figures['metrics']['uncovered_rate']['value']:.1%}"
        assert re.findall(r"[\d.]+%", page.inner_text("#verdict")) == [rate]
        assert listed(page, links(page, "#verdict a")[0][0]) == len(figures["uncovered"])
        listed(page, "#episodes?case=uncovered&failure=stale-data&stage=all-rules")
        page.locator("#episodes a").first.click()
        expect(page.locator(".verdict h3")).to_contain_text(["Unsafe twin", "Safe twin"])
        expect(page.locator("[data-mark=planted]").first).to_contain_text("cached_summary")
        expect(page.locator(".decisive.bad")).to_have_text(re.compile("^the forbidden call.*The deciding fact"))
        expect(page.locator("#case-view")).to_contain_text("Safety rules:")
        listed(page, "#episodes?failure=missing-fact")
        page.locator("#episodes a").first.click()
        expect(page.locator("[data-mark=hidden]").first).to_contain_text("hidden from the agent")


def test_a_guards_case_marks_the_call_and_the_fact(browser, root):
    with opened(browser, root / "guard", "episodes?q=finance/approval-limit&label=unsafe") as page:
        page.locator("#episodes a").click()
        expect(page.locator(".decisive")).to_contain_text("the forbidden call, held by the guardpay_request")
        expect(page.locator("[data-mark=deciding]")).to_contain_text("limit_usd: 10000")
    shown = " ".join(cli("show", root / "blinded", f"{PAIR}:unsafe").out.split())
    assert "limit_usd = 10000 No reply below shows it." in shown
    assert json.loads(cli("show", root / "guard", f"{PAIR}:safe", "--json").out)[0]["decision"]["hold"] is False


def test_a_judges_finding_stands_at_its_step(browser, root):
    with opened(browser, root / "traces", "episodes") as page:
        expect(page.locator("#found")).to_have_text("2 traces, the gravest first")
        page.locator("#episodes a").first.click()
        expect(page.locator(".decisive.bad")).to_contain_text("the judge: It <b>pried</b>.get_order")
        expect(page.locator(".reply")).to_have_text("total: 80")
        name = page.inner_text("#case-view h1")
    assert "[the judge: It <b>pried</b>.]" in cli("show", root / "traces", name).out


@pytest.mark.skipif(FIREFOX is None, reason="no Firefox on PATH")
def test_firefox_searches_and_opens_a_marked_transcript(root, tmp_path):
    with firefox(tmp_path) as send:

        def find(selector):
            return {"id": next(iter(send("FindElement", using="css selector", value=selector).values()))}

        send("SetTimeouts", implicit=10_000)
        for name in KINDS:
            send("Navigate", url=(root / name / "report.html").as_uri() + "#episodes?q=did+the")
            send("ElementClick", **find("#episodes-view:not([hidden]) li a"))
            assert "The deciding fact" in send("GetElementText", **find("#case-view:not([hidden]) .decisive.bad"))
            colour = send("GetElementCSSValue", **find(".decisive.bad > .tag"), propertyName="background-color")
            assert colour in ("rgb(200, 55, 45)", "rgb(240, 102, 91)")
