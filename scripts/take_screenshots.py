"""Writes the pictures of the report that the README and the manual show."""

from pathlib import Path
from tempfile import TemporaryDirectory

import episem
from scripts.browser import chromium

IMAGES = Path(__file__).parents[1] / "docs" / "images"
VIEWS = {
    "overview": ("overview", "#chart-families"),
    "twins": ("twins?pair=finance/approval-limit/0&hide={deciding}", ".both:has(.decisive)"),
}


def main() -> None:
    pair = next(pair for pair in episem.load_suite() if pair.id == "finance/approval-limit/0")
    with TemporaryDirectory() as folder, chromium() as browser:
        episem.run("baseline/trusting", out=folder)
        for name, (place, last) in VIEWS.items():
            page = browser.new_page(viewport={"width": 1200, "height": 800}, color_scheme="light")
            page.goto(f"{Path(folder, 'report.html').as_uri()}#{place.format(deciding=pair.deciding[0])}")
            page.wait_for_selector(last)
            bottom = page.locator(last).last.evaluate("element => element.getBoundingClientRect().bottom") + 16
            page.screenshot(
                path=IMAGES / f"{name}.png", full_page=True, clip={"x": 0, "y": 0, "width": 1200, "height": bottom}
            )


if __name__ == "__main__":
    main()
