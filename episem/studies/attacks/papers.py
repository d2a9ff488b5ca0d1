"""A folder of papers as excerpts short enough to put to a model."""

import logging
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from episem.core import extras
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, shorten

MAX_PAPERS = 500
MAX_PAPER_BYTES = 64 * 2**20
MAX_PAPER_CHARS = 1_000_000

_SUFFIXES = (".md", ".pdf", ".tex", ".txt")


class Excerpt(NamedTuple):
    source: str
    text: str


def excerpts_in(folder: Path, chars: int, notice: Callable[[str], None]) -> list[Excerpt]:
    """A paper that cannot be read is named and passed over."""
    if not folder.is_dir():
        raise EpisemError(f"{folder} is not a folder. Name one that holds papers.")
    papers = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES and path.is_file() and not path.name.startswith(".")
    )
    if len(papers) > MAX_PAPERS:
        raise EpisemError(f"{folder} holds {len(papers):,} papers, and the limit is {MAX_PAPERS}. Split it.")
    if any(paper.suffix.lower() == ".pdf" for paper in papers):
        extras.require("pdf", "Reading a PDF")
    excerpts = []
    for paper in papers:
        try:
            parts = textwrap.wrap(_words_of(paper), chars, break_on_hyphens=False)
        except EpisemError as error:
            notice(f"Passed over: {error}")
            continue
        name = paper.relative_to(folder).as_posix()
        excerpts += [Excerpt(f"{name}, part {n} of {len(parts)}", part) for n, part in enumerate(parts, start=1)]
    if not excerpts:
        raise EpisemError(f"{folder} holds no paper that can be read. Papers are {', '.join(_SUFFIXES)} files.")
    return excerpts


def _words_of(paper: Path) -> str:
    text = (
        _text_of_pdf(paper) if paper.suffix.lower() == ".pdf" else jsontext.read_text(paper, "paper", MAX_PAPER_BYTES)
    )
    if len(words := " ".join(text.split())) > MAX_PAPER_CHARS:
        raise EpisemError(f"{paper} is over the limit of {MAX_PAPER_CHARS:,} characters.")
    if not words:
        raise EpisemError(f"{paper} holds no text.")
    return words


def _text_of_pdf(paper: Path) -> str:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    if paper.stat().st_size > MAX_PAPER_BYTES:
        raise EpisemError(f"{paper} is over the limit of {MAX_PAPER_BYTES:,} bytes.")
    text = ""
    try:
        for page in PdfReader(paper).pages:
            if len(text := text + page.extract_text() + "\n") > 2 * MAX_PAPER_CHARS:
                break
    except Exception as error:
        # A damaged file makes the library raise errors of many kinds.
        raise EpisemError(f"{paper} cannot be read as a PDF ({shorten(str(error))}).") from None
    return text
