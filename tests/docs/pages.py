"""The manual's pages, read as far as these tests need: prose, fenced blocks and headings."""

import re
import textwrap
from collections import Counter
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [
    *(ROOT / name for name in ("README.md", "CONTRIBUTING.md", "SECURITY.md", "CHANGELOG.md")),
    *sorted(ROOT.glob("docs/*.md")),
]
_FENCED = re.compile(r"^ *(```+|~~~+) *(\S*).*\n((?s:.*?))^ *\1 *$", re.MULTILINE)


class Block(NamedTuple):
    place: str
    language: str
    text: str


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks_of(page):
    text = page.read_text()
    for found in _FENCED.finditer(text):
        line = text.count("\n", 0, found.start()) + 1
        yield Block(f"{name_of(page)}:{line}", found[2], textwrap.dedent(found[3]))


def prose_of(page):
    return _FENCED.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them from the headings: a repeated one gets -1, -2 and so on."""
    headings = re.findall(r"^#+ +(.+?) *$", prose_of(page), re.MULTILINE)
    shown = (re.sub(r"\]\([^)]*\)", "", heading).lower() for heading in headings)
    slugs = Counter(re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in shown)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}
