"""Every relative link in the manual leads to a file, and every #anchor to a heading."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, anchors_of, name_of, prose_of

# [text](target), and [name]: target
_LINK = re.compile(r"(?:\]\(|^ *\[[^\]]+\]: +)<?([^\s)>]+)", re.MULTILINE)


def relative_links_of(page):
    targets = _LINK.findall(re.sub(r"`[^`]*`", "code", prose_of(page)))
    return [target for target in targets if not urlsplit(target).scheme]


def broken_links_of(page):
    def resolves(link):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    return [link for link in relative_links_of(page) if not resolves(link)]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_resolves(page):
    assert broken_links_of(page) == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    linked = {link.partition("#")[0] for link in relative_links_of(readme)}
    assert any(page.parent.name == "docs" for page in others)
    assert {name_of(page) for page in others} - linked == set()


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `a` key's use\n```sh\n# comment\n```\n"
        "[`a`](#the-a-keys-use) [b](page.md#comment) [c\nd](gone.md) [e](https://example.com)\n"
        "[f]: lost.md\n"
    )
    assert broken_links_of(page) == ["page.md#comment", "gone.md", "lost.md"]
