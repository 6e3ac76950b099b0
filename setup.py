"""The extensions and their flags. Metadata is in pyproject.toml."""

import os
import platform
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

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


def extensions() -> list[Extension]:
    target = sysconfig.get_platform().rpartition("-")[2]
    target = platform.machine() if target == "universal2" else target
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
                extra_compile_args=flags + SANITIZE,
                extra_link_args=["-pthread", *SANITIZE],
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
    options={"build_ext": {"parallel": os.cpu_count()}},
)
