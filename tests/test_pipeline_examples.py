"""The examples run as a user would run them."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import peer


@pytest.mark.parametrize(
    ("name", "needs", "last_line"),
    [
        ("data_loader", "torch", "(2, 3, 224, 224) torch.float32 [2, 3]"),
        ("zarr_to_zarr", "zarr", "(614, 614) in 16 chunks; the same as in memory: True"),
    ],
)
def test_example(name, needs, last_line):
    peer(needs)
    script = Path(__file__).parents[1] / "examples" / f"{name}.py"
    output = subprocess.check_output([sys.executable, script], text=True, timeout=120)
    assert output.splitlines()[-1] == last_line
