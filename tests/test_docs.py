"""The examples in the docs and docstrings run, and print what they claim."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest
from support import peer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", [p for p in PAGES if ">>>" in p.read_text()], ids=lambda p: p.name)
def test_pages(page):
    for name in re.findall(r">>> import (torch|dask)", page.read_text()):
        peer(name)
    assert doctest.testfile(str(page), module_relative=False).failed == 0


@pytest.mark.parametrize(
    "name", ["_resize", "_preprocess", "_placement", "cv_compat", "torch_compat"]
)
def test_docstrings(name):
    if name == "torch_compat":
        peer("torch")
    failed, attempted = doctest.testmod(import_module(f"interpkit.{name}"))
    assert attempted > failed == 0


def test_links_lead_somewhere():
    links = [(p, link) for p in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", p.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
