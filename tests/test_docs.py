"""The examples in the docs and docstrings run, and print what they claim."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from support import peer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", [p for p in PAGES if ">>>" in p.read_text()], ids=lambda p: p.name)
def test_pages(page):
    for name in re.findall(r">>> import (torch|dask)", page.read_text()):
        peer(name)
    assert doctest.testfile(str(page), module_relative=False).failed == 0


SOURCES = [path for path in sorted((ROOT / "interpkit").rglob("*.py")) if ">>>" in path.read_text()]


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.stem)
def test_docstrings(path):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    if name.endswith("torch_compat"):
        peer("torch")
    failed, attempted = doctest.testmod(import_module(name), extraglobs={"np": np})
    assert attempted > failed == 0


def test_the_numpy_subset_is_listed():
    table = (ROOT / "docs" / "secure.md").read_text().partition("## The NumPy subset")[2]
    rows = "".join(line.split("|")[1] for line in table.splitlines() if line.startswith("| "))
    subset = import_module("interpkit.secure.graph.arrays").SUBSET
    assert set(re.findall(r"`(\w+)`", rows)) == {each.__name__ for each in subset} - {"_getitem"}


def test_links_lead_somewhere():
    links = [(p, link) for p in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", p.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
