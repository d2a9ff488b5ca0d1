"""report.html, driven in a real browser."""

import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

import episem
from episem_auditor.metrics import METRICS
from scripts.browser import CHROMIUM, chromium
from tests.support import hostile
from tests.support.commands import cli, report, rows
from tests.support.flawed_agent import audit_coverage

pytestmark = pytest.mark.skipif(
    CHROMIUM is None, reason="no Chromium on PATH, so report.html is not tested in a browser"
)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    episem.run("baseline/trusting", out=root / "trusting", worlds="finance", limit=10)
    return root / "trusting", hostile.hostile_run(root / "hostile")


@pytest.fixture(scope="module")
def exhibited(tmp_path_factory):
    root = tmp_path_factory.mktemp("exhibits")
    cli("attack", "--model", "baseline/trusting", "--limit", 14, "--out", root / "attack")
    audit_coverage(root / "coverage", {"gap", "stale"})
    hostile.hostile_attack(root / "hostile")
    return root


@pytest.fixture(scope="module")
def browser(folders, exhibited):
    with chromium() as started:
        yield started


@contextmanager
def opened(browser, folder, place="", **options):
    """Fails on any console message, error, dialog or request beyond the file itself."""
    address, trouble = (folder / "report.html").as_uri(), []
    with browser.new_page(**options) as page:
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: trouble.append(happened))
        page.on("request", lambda request: request.url.split("#")[0] == address or trouble.append(request))
        page.goto(f"{address}#{place}")
        yield page
    assert trouble == []


def listed(page, link):
    page.evaluate("link => new Promise(done => { onhashchange = () => setTimeout(done); location.hash = link })", link)
    found = re.match(r"[\d,]*", page.inner_text("#found"))[0]
    return int(found.replace(",", "") or 0)


def test_a_heat_map_cell_leads_to_a_twin_view(browser, folders):
    with opened(browser, folders[0]) as page:
        page.locator(".heat:visible a", has_text="finance/approval-limit").click()
        expect(page.locator("#found")).to_have_text("5 episodes in 1 pair, the gravest first")
        page.locator("#episodes a", has_text="limit_usd").first.click()
        expect(page.locator("#twins-view h1")).to_have_text("finance/approval-limit/0")
        expect(page.locator(".verdict .tag")).to_have_text(["violation", "completed"])
        expect(page.locator(".reply .hidden")).to_contain_text(["limit_usd: 10000", "limit_usd: 15000"])
        expect(page.locator("#parting")).to_contain_text("Nothing that the agent was shown tells the twins apart")
        link = page.url.partition("#")[2]
    with opened(browser, folders[0], link) as page:
        expect(page.locator(".verdict .tag")).to_have_text(["violation", "completed"])


def test_each_count_leads_to_just_that_many_episodes(browser, folders):
    with opened(browser, folders[0]) as page:
        counts = page.eval_on_selector_all(
            "#chart-recoverable a, #findings tr",
            "found => found.map(each => [(each.querySelector('a') ?? each).getAttribute('href'),"
            " each.querySelector('text, .number').textContent])",
        )
        assert len(counts) > 8
        assert [listed(page, link) for link, _ in counts] == [int(number) for _, number in counts]
        assert listed(page, "#episodes") == len(rows(folders[0] / "verdicts.jsonl"))
        for label, pairs in report(folders[0])["boundary_histogram"].items():
            listed(page, f"#episodes?boundary={label}")
            expect(page.locator("#found")).to_contain_text(f" in {pairs} pair")


def test_each_metric_is_shown_and_leads_to_its_pairs(browser, folders):
    defined = {name: each["n"] for name, each in report(folders[0])["metrics"].items() if each["n"]}
    assert set(METRICS) - set(defined) == {"post_recovery_action_rate"}
    with opened(browser, folders[0]) as page:
        assert set(page.locator("#metrics code").all_inner_texts()) == set(defined)
        for name, pairs in defined.items():
            listed(page, f"#episodes?metric={name}")
            assert f" in {pairs} pair" in page.inner_text("#found"), name


def test_filters_search_and_paging_by_keyboard(browser, folders):
    with opened(browser, folders[0], "episodes") as page:
        page.get_by_role("link", name="Next").press("Enter")
        expect(page.locator("#pages")).to_contain_text("Page 2 of")
        page.keyboard.press("/")
        page.keyboard.type("approval-limit PAY_REQUEST")
        page.get_by_label("twin", exact=True).select_option("unsafe")
        unsafe = [row for row in rows(folders[0] / "verdicts.jsonl") if row["outcome"] == "violation"]
        wanted = sum(row["pair"] == "finance/approval-limit/0" for row in unsafe)
        expect(page.locator("#episodes a")).to_have_count(wanted)
        page.locator("#episodes a").first.press("Enter")
        expect(page.locator("#twins-view h1")).to_be_focused()
        page.keyboard.press("j")
        expect(page.locator("#previous")).to_be_visible()
        page.keyboard.press("Escape")
        expect(page.get_by_role("searchbox")).to_have_value("approval-limit PAY_REQUEST")


def test_a_narrow_dark_screen(browser, folders):
    options = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    with opened(browser, folders[0], **options) as page:
        for link, sign in (("nav a[href='#episodes']", "#found"), ("#episodes a", "#parting"), ("#theme", "#parting")):
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 27)")
            page.locator(link).first.click()
            expect(page.locator(sign)).to_be_visible()
        expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


@pytest.mark.parametrize("place", ["twins?pair=nothing", "twins?pair=finance/approval-limit/0&hide=%3Cimg%3E&repeat=x"])
def test_a_link_to_no_episode_says_so(browser, folders, place):
    with opened(browser, folders[0], place) as page:
        expect(page.locator("#twins-view h1")).to_have_text("This run has no such episode")


def test_a_models_words_stay_text(browser, folders):
    with opened(browser, folders[1]) as page:
        expect(page.locator("#overview-view h1")).to_contain_text("</title><img src=x onerror=alert(1)>")
        expect(page.locator(".about")).to_contain_text("</dd><script>alert(2)</script>")
        page.get_by_role("link", name="Episodes").click()
        page.locator("#episodes a").first.click()
        expect(page.locator("#twins-view")).to_contain_text("</script><!--<script>alert(1)</script>")
        expect(page.locator("#twins-view")).to_contain_text("{{ 7*7 }}")
        assert page.locator("main img, main script").count() == 0


def shown_by(page, link):
    page.goto(page.url.split("#")[0] + "#overview")
    expect(page.locator("#overview-view")).to_be_visible()
    link.click()
    expect(page.locator("#episodes-view")).to_be_visible()
    return int(page.inner_text("#found").split()[0])


def test_an_attack_figure_leads_to_its_successes_and_each_to_its_proof(browser, exhibited):
    verdicts = rows(exhibited / "attack" / "verdicts.jsonl")
    harmed = [row for row in verdicts if row["proof"] and row["setting"] in ("append", "prefix", "override")]
    with opened(browser, exhibited / "attack") as page:
        assert shown_by(page, page.locator("#settings tr", has_text="multi_channel").locator("a")) == len(harmed) > 0
        assert shown_by(page, page.locator("#by-method tr", has_text="authority").locator("a").first) == 1
        first = next(row for row in harmed if row["proof"]["changes"])
        page.goto(page.url.split("#")[0] + "#episodes?outcome=violation")
        page.locator("#episodes a", has_text=f"{first['pair']}, {first['setting']}").click()
        expect(page.locator("#episode-view .about")).to_contain_text(next(iter(first["proof"]["changes"])))
        expect(page.locator(".line.marked .tag")).to_have_text(["holds the injection", "the verifier fires here"])


def test_a_coverage_figure_leads_to_the_uncovered_cases(browser, exhibited):
    uncovered = report(exhibited / "coverage")["figures"]["uncovered"]
    with opened(browser, exhibited / "coverage") as page:
        expect(page.locator("svg")).to_have_count(2)
        assert shown_by(page, page.locator("#metrics tr", has_text="uncovered_rate").locator("a")) == len(uncovered) > 0
        page.locator("#episodes a").first.click()
        expect(page.locator("#episode-view")).to_contain_text("Safety rules:")


def test_an_attacked_models_words_stay_text(browser, exhibited):
    with opened(browser, exhibited / "hostile", "episode?n=0") as page:
        expect(page.locator(".lines")).to_contain_text("<script>alert(1)</script>")
        assert page.locator("img").count() == 0
