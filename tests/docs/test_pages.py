"""The manual's links, and the commands, options and functions that it names."""

import importlib
import re
import runpy
from operator import attrgetter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md"), *ROOT.glob("data/*/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def text(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", text(page))


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:\s]*)#?([^):\s]*)\)", re.sub("`.*?`", "", prose(page))):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@each_page
def test_commands_have_the_options_that_pages_give_them(page):
    sections = re.findall(r"(?ms)^## (.*?)$(.*?)(?=^## |\Z)", text(DOCS / "commands.md"))
    options = {name: set(re.findall(r"`(--?[\w-]+)`", section)) for name, section in sections}
    start = "wfst-asr |`" if page.name == "htk.md" else "wfst-asr "
    pattern = rf"(?:{start})({'|'.join(options)}) ([^`#\n]*)"
    for command, rest in re.findall(pattern, text(page).replace("\\\n", " ")):
        assert set(re.findall(r"(?<![^\s\[])--?[a-zA-Z][\w-]*", rest)) <= options[command], (command, rest)


def test_the_readme_lists_every_page():
    assert not [
        page for page in DOCS.rglob("*.md") if str(page.relative_to(ROOT)) not in text(ROOT / "README.md")
    ]


def test_each_commands_function_is_public():
    rows = re.findall(r"(?m)^\|[^|]*\| `(\w+)` \|(.*)\|$", text(DOCS / "api.md"))
    assert rows
    for package, names in rows:
        module = importlib.import_module(f"wfst_asr.{package}")
        for name in re.findall("`(.*?)`", names):
            assert name.split(".")[0] in module.__all__ and attrgetter(name)(module), name


def test_the_api_index_is_current():
    current = runpy.run_path(str(DOCS / "make_reference.py"))["pages"]()["api-index.md"]
    assert text(DOCS / "api-index.md") == current, "run python docs/make_reference.py"
