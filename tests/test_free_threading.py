"""A free-threaded Python keeps its GIL off. The wheels are tested with this, with no extras."""

import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest
from support import run_python

import interpkit as ik
from interpkit import _core

pytestmark = pytest.mark.skipif(
    not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python always has a GIL"
)


def compiled_modules():
    """Those that this processor can load."""
    package = Path(ik.__file__).parent
    unusable = {"avx512", "avx2"} - set(_core.available_isas())
    for path in sorted(package.rglob(f"*{EXTENSION_SUFFIXES[0]}")):
        name = path.name.partition(".")[0]
        if name.partition("_")[0] not in unusable:
            yield ".".join([*path.relative_to(package.parent).parts[:-1], name]), str(path)


def test_no_module_turns_the_gil_on(monkeypatch):
    monkeypatch.delenv("PYTHON_GIL", raising=False)
    modules = dict(compiled_modules())
    assert {"interpkit._core", "interpkit.secure.runtime.recycler"} <= modules.keys()
    # By file, since the packages above some of them need an extra.
    done = run_python(f"""
import sys, interpkit
from importlib.util import module_from_spec, spec_from_file_location
for name, path in {modules!r}.items():
    if name not in sys.modules:
        spec = spec_from_file_location(name, path)
        spec.loader.exec_module(module_from_spec(spec))
print(sys._is_gil_enabled())
""")
    assert (done.stdout, done.stderr) == ("False\n", "")
