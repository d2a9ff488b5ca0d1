"""Drives report.html in a browser."""

import re
from contextlib import contextmanager


@contextmanager
def opened(browser, folder, place=""):
    """Fails on any console message, error, dialog or request beyond the file itself."""
    address, trouble = (folder / "report.html").as_uri(), []
    with browser.new_page(viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: trouble.append(happened))
        page.on("request", lambda request: request.url.split("#")[0] == address or trouble.append(request))
        page.goto(f"{address}#{place}")
        page.wait_for_selector("body[data-shown]")
        yield page
    assert trouble == []


def listed(page, link):
    page.evaluate(
        "async link => { location.hash = link;"
        " while (document.body.dataset.shown !== location.hash) await new Promise(done => setTimeout(done)) }",
        link,
    )
    return int(re.match(r"[\d,]*", page.inner_text("#found"))[0].replace(",", "") or 0)


def links(page, selector, words="none"):
    return page.eval_on_selector_all(
        selector,
        "(all, words) => all.map(each => [(each.querySelector('a') ?? each).getAttribute('href'),"
        " (each.querySelector(words) ?? each).textContent])",
        words,
    )
