"""Measures the page of a full standard run: its size, and how soon it can be used."""

import json
import random
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser

import episem
from scripts.browser import chromium

REASONING_WORDS = 400
OPENINGS = 5


def add_reasoning(log: Path) -> None:
    """Words drawn at random compress far worse than prose, so this is harder on the page than a real model."""
    words, rng = " ".join(pair.policy for pair in episem.load_suite()).split(), random.Random(0)
    episodes = [json.loads(line) for line in log.read_text().splitlines()]
    for episode in episodes:
        for turn in episode["turns"]:
            turn["response"] = {"message": {"reasoning": " ".join(rng.choices(words, k=REASONING_WORDS))}}
    log.write_text("".join(json.dumps(episode) + "\n" for episode in episodes))


def seconds_to_a_twin_view(browser: Browser, report: Path) -> float:
    with browser.new_page() as page:
        start = time.perf_counter()
        page.goto(report.as_uri())
        page.locator(".heat a").nth(1).click()
        page.locator("#episodes a").first.click()
        page.wait_for_selector("#parting")
        return time.perf_counter() - start


def measure(label: str, browser: Browser, report: Path) -> None:
    seconds = statistics.median(seconds_to_a_twin_view(browser, report) for _ in range(OPENINGS))
    print(f"{label}: {report.stat().st_size / 1e6:.1f} MB, and {seconds:.2f} s from opening to a twin view")


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        episodes = episem.run("baseline/careful", out=folder).counts.scored
        with chromium() as browser:
            measure(f"{episodes:,} episodes", browser, folder / "report.html")
        add_reasoning(folder / "episodes.jsonl")
        episem.audit(folder)
        with chromium() as browser:
            measure(f"With {REASONING_WORDS} words of reasoning a turn", browser, folder / "report.html")


if __name__ == "__main__":
    main()
