"""The manual's links lead somewhere, and its reference leaves nothing out."""

import re

import pytest

import pipeline
import r3net
from pipeline.cli import build_parser
from pipeline.flags.predict import PREDICT_FLAGS
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def links(page):
    """Each as its file and its anchor. Other sites are left out."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in target:
            name, _, anchor = target.partition("#")
            yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    assert not [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    assert set(PAGES[1:]) <= {file for file, _ in links(PAGES[0])}
    assert set((ROOT / "docs/pictures").iterdir()) <= {file for page in PAGES for file, _ in links(page)}


def test_the_reference_has_every_command_flag_and_name():
    commands = build_parser()[1]
    flags = {flag for command in commands.values() for flag in command._option_string_actions} - {"-h"}
    flags |= {"--" + name.replace("_", "-") for name in PREDICT_FLAGS}
    words = set(re.findall(r"[\w-]+", (ROOT / "docs/reference.md").read_text()))
    assert {*commands, *flags, *r3net.__all__, *pipeline.__all__} - words == set()
