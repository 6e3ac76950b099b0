"""Side-by-side timing, and the memory floor."""

import math
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

import interpkit as ik

SAMPLE_SECONDS = 0.002


def race(runners: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Seconds per call of each runner: its best sample, from turns taken in rotation."""
    repeats = []
    for run in runners:
        run()
        repeats.append(max(1, int(SAMPLE_SECONDS / _sample(run, 1))))
    best = [math.inf] * len(runners)
    for _ in range(rounds):
        for i, run in enumerate(runners):
            run()  # the runner before this one left its own data in cache
            best[i] = min(best[i], _sample(run, repeats[i]))
    return best


def _sample(run: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    return (time.perf_counter() - start) / repeats


def memory_floor(source: np.ndarray, share: float, result: np.ndarray) -> Callable[[], object]:
    """Read `share` of the source's bytes and write the result's, on one thread."""
    data = source.ravel("K").view(np.uint8)
    read, write = data[: int(data.size * share)], result.ravel("K").view(np.uint8).copy()

    def run() -> None:
        read.max(initial=0)
        write.fill(1)

    return run


def noise(rng: np.random.Generator, shape: Sequence[int], dtype: str) -> np.ndarray:
    if np.dtype(dtype).kind == "f":
        return rng.random(shape, dtype=np.float32).astype(dtype, copy=False)
    return rng.integers(0, np.iinfo(dtype).max, shape, dtype=dtype, endpoint=True)


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def verdict(ratio: float, target: float) -> str:
    return f"{ratio:.2f}x (target {target:g}x{'' if ratio >= target else ', MISSED'})"


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.machine()}, kernels: {ik.isa()}"
