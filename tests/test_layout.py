"""Imports run one way."""

import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "interpkit"

# Each part, and the others that it may import. "plain" is the package's own modules.
SECURE = {"secure", "plain", "conventions", "_kernels"}
ALLOWED = {
    "_kernels": set(),
    "conventions": {"plain", "_kernels"},
    "plain": {"conventions", "_kernels"},
    "cv_compat": {"plain", "conventions", "_kernels"},
    "torch_compat": {"plain"},
    "secure": SECURE,
    "secure.net": SECURE,
    "secure.graph": SECURE,
    "secure.protocols": SECURE | {"secure.graph", "secure.net"},
    "secure.runtime": SECURE | {"secure.graph", "secure.net", "secure.protocols"},
    "secure.nn": SECURE | {"secure.graph"},
    "secure.serving": SECURE | {"secure.graph", "secure.net", "secure.nn", "secure.runtime"},
    "secure.training": SECURE | {"secure.graph", "secure.net", "secure.nn", "secure.runtime"},
}
DOORS = {"secure/__init__.py", "__main__.py"}  # they gather what is below them


def part_of(name):
    words = name.split(".")[1:]
    found = [
        each for each in (".".join(words[:2]), ".".join(words[:1])) if each in {*ALLOWED, "cli"}
    ]
    return found[0] if found else "plain"


def imports(path):
    pattern = r"^\s*(?:from (interpkit\S*) c?import \(?\s*([\w*, ]+)|import (interpkit\S*))"
    for module, names, whole in re.findall(pattern, path.read_text(), re.MULTILINE):
        yield from [whole] if whole else (f"{module}.{name.strip()}" for name in names.split(","))


@pytest.mark.parametrize("part", ALLOWED)
def test_a_part_imports_only_what_is_below_it(part):
    found = {
        (str(path.relative_to(PACKAGE)), part_of(name))
        for path in PACKAGE.rglob("*.p[xy]*")
        if path.suffix != ".pyc" and str(path.relative_to(PACKAGE)) not in DOORS
        if part_of(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)) == part
        for name in imports(path)
    }
    assert found
    assert [each for each in found if each[1] not in ALLOWED[part] | {part}] == []
