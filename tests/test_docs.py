"""The docs name only what exists, and leave out no metric or public name."""

import inspect
import re
import runpy

import pytest
from openai.types.shared import chat_model
from typer.main import get_command

import episem
from episem.cli import app
from episem_auditor.metrics import METRICS
from tests.support.commands import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def flags_of(command):
    for parameter in command.params:
        yield from (
            (name, parameter.help) for name in (*parameter.opts, *parameter.secondary_opts) if name.startswith("--")
        )
    for each in getattr(command, "commands", {}).values():
        yield from flags_of(each)


def test_the_catalogue_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "write_catalogue.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["catalogue"]()


def test_no_model_that_we_name_has_a_shutdown_date():
    listing = inspect.getsource(chat_model)
    current, _, deprecated = listing.partition("Deprecated values")
    assert "shutdown date" in deprecated
    sources = [path for folder in ("examples", "episem") for path in (ROOT / folder).rglob("*.py")]
    text = MANUAL + "".join(path.read_text(encoding="utf-8") for path in sources)
    named = set(re.findall(r"\b(?:gpt-\d|o\d-)[\w.-]*\w|\bgpt-\d\b", text))
    assert named
    assert [name for name in named if f'"{name}"' in deprecated or f'"{name}"' not in current] == []


def test_every_flag_has_help_and_every_documented_flag_exists():
    of_other_programs = {
        "--factory",
        "--port",
        "--help",
        "--jinja",
        "--enable-auto-tool-choice",
        "--tool-call-parser",
        "--epochs",
        "--model-base-url",
        "--sample-id",
    }
    flags = list(flags_of(get_command(app)))
    assert [name for name, words in flags if not words] == []
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", MANUAL)) - of_other_programs <= dict(flags).keys()


def test_every_metric_and_public_name_is_documented():
    names = [*METRICS, *episem.__all__]
    assert [name for name in names if not re.search(rf"`(episem\.|@)?{name}\b", MANUAL)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.slow
@pytest.mark.parametrize("page", ["agents.md", "environments.md", "guards.md", "guarding-tools.md", "running.md"])
def test_python_examples_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
