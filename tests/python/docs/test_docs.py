"""The manual's links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors_of(page):
    """GitHub makes a heading's anchor by dropping its punctuation and hyphenating its spaces."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)(.*?)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert list(broken_links(page)) == []


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The C++ API\n[a](#the-c-api) [b](page.md#gone) [c](gone.md)")
    assert list(broken_links(page)) == ["page.md#gone", "gone.md"]


def test_every_page_that_the_source_names_exists():
    folders = ("benchmarks", "examples", "include", "python", "runtime", "src")
    files = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    texts = (path.read_bytes() for path in files if path.suffix in (".py", ".cpp", ".h"))
    named = {name.decode() for text in texts for name in re.findall(rb"docs/\w+\.md", text)}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []
