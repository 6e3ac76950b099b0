"""The extensions and their flags. Metadata is in pyproject.toml."""

import os
import platform
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, PlatformError

if os.name != "posix" or sys.byteorder != "little":
    sys.exit("interpkit needs a little-endian POSIX system. On Windows, install it inside WSL.")

KERNELS = Path("interpkit/_kernels")

# The same bits on every processor: no fused multiply-add, no fast-math, no -march=native.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-fno-wrapv", "-fno-strict-aliasing", "-fvisibility=hidden", "-Wno-unused-function"]

# Kernels specialise by inlining literal arguments, which must not be left to chance.
FORCE_INLINE = "-DCYTHON_INLINE=inline __attribute__((always_inline))"
AVX2 = ["-mavx2", "-mbmi2", "-mfma"]
AVX512 = AVX2 + [f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vbmi", "vnni")]
ISAS = {
    "avx512": ("x86_64", ["-DIK_AVX512", *AVX512]),
    "avx512_quarters": ("x86_64", ["-DIK_AVX512", "-DIK_QUARTERS", *AVX512]),
    "avx2": ("x86_64", ["-DIK_AVX2", *AVX2]),
    "neon": ("aarch64", ["-DIK_NEON"]),
    "portable": (None, []),
}

NUMPY_MACROS = ["NPY_NO_DEPRECATED_API", "NPY_TARGET_VERSION"]

# INTERPKIT_DEBUG=1 restores Cython's bounds checks and builds with AddressSanitizer.
DEBUG = os.environ.get("INTERPKIT_DEBUG") == "1"
SANITIZE = ["-fsanitize=address", "-fno-omit-frame-pointer", "-O1", "-g1"] if DEBUG else []


class Build(build_ext):
    def build_extensions(self) -> None:
        """Name a missing tool at once, and not somewhere among the errors of parallel jobs."""
        with TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <Python.h>\n")
            try:
                self.compiler.compile([str(probe)], output_dir=folder)
            except CompileError as error:
                raise PlatformError(
                    f"{error}\ninterpkit needs GCC or Clang, and Python's headers. On Debian or "
                    "Ubuntu, run: apt install build-essential python3-dev. On macOS, run: "
                    "xcode-select --install. CC names another compiler."
                ) from error
        super().build_extensions()


def extensions() -> list[Extension]:
    target, arch = sysconfig.get_platform().rpartition("-")[2], []
    if target == "universal2":  # it would compile each kernel for both of Apple's processors
        target = platform.machine()
        arch = ["-arch", target]
    found = []
    for source in sorted(Path("interpkit").rglob("*.pyx")):
        flags = FLAGS
        if source.is_relative_to(KERNELS) and source.stem in ISAS:
            machine, extra = ISAS[source.stem]
            if machine not in (None, target.replace("arm64", "aarch64")):
                continue
            flags = [*FLAGS, FORCE_INLINE, *extra]
        found.append(
            Extension(
                ".".join(source.with_suffix("").parts),
                [str(source)],
                include_dirs=[str(KERNELS), numpy.get_include()],
                depends=[str(header) for header in KERNELS.glob("*.h")],
                define_macros=[(name, "NPY_2_0_API_VERSION") for name in NUMPY_MACROS],
                extra_compile_args=flags + arch + SANITIZE,
                extra_link_args=["-pthread", *arch, *SANITIZE],
            )
        )
    return found


setup(
    ext_modules=cythonize(
        extensions(),
        build_dir="build/cython-debug" if DEBUG else "build/cython",
        compiler_directives={
            "language_level": 3,
            "cdivision": True,
            "cpow": True,
            "boundscheck": DEBUG,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    ),
    cmdclass={"build_ext": Build},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
