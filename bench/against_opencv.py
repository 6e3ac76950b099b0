"""`cv_compat.resize` beside `cv2.resize`, with IPP on and off."""

import itertools
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from harness import Means, geometric_mean, memory_floor, noise, race, verdict

import interpkit as ik
from interpkit import cv_compat

FLAGS = {"nearest": 0, "linear": 1, "cubic": 2, "area": 3, "lanczos": 4}
TAPS = {"nearest": 1, "linear": 2, "cubic": 4, "area": np.inf, "lanczos": 8}
TARGETS = {"uint8": (6, 4, 2.5, 5, 8), "uint16": (2, 1.6, 2, 3, 3), "float32": (2, 1.6, 2, 3, 3)}

Shape = tuple[int, int]  # (width, height)
SHAPES: list[tuple[Shape, Shape]] = [
    ((500, 375), (224, 224)),
    ((1920, 1080), (224, 224)),
    ((1920, 1080), (1280, 720)),
    ((3840, 2160), (1920, 1080)),
    ((1280, 720), (1707, 961)),
    ((1920, 1080), (640, 360)),  # 3:1 only picks pixels, so it stays out of the means
]


@dataclass
class Result:
    name: str
    dtype: str
    method: str
    ours: float
    theirs: float
    floor: float
    averaged: bool

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def __str__(self) -> str:
        return (
            f"{self.name:44} {self.ours * 1e6:8.1f} {self.theirs * 1e6:8.1f} "
            f"{self.floor * 1e6:8.1f} {self.ratio:6.2f}x"
        )


def odd_shapes(rng: np.random.Generator) -> list[tuple[Shape, Shape]]:
    """One reduction and one enlargement, with odd sides."""

    def odd(low: float, high: float) -> int:
        return int(rng.uniform(low, high)) | 1

    big, small = (odd(900, 2000), odd(700, 1400)), (odd(250, 700), odd(200, 500))
    return [
        (big, (odd(big[0] / 4, big[0] / 1.2), odd(big[1] / 4, big[1] / 1.2))),
        (small, (odd(small[0] * 1.1, small[0] * 3), odd(small[1] * 1.1, small[1] * 3))),
    ]


def with_ipp(use: bool, run: Callable[[], object]) -> Callable[[], object]:
    def switched() -> object:
        cv2.ipp.setUseIPP(use)
        return run()

    return switched


def check_parity(image: np.ndarray, size: Shape, flag: int) -> np.ndarray:
    cv2.ipp.setUseIPP(False)
    expected = cv2.resize(image, size, interpolation=flag)
    error = cv2.norm(cv_compat.resize(image, size, interpolation=flag), expected, cv2.NORM_INF)
    if error > ({"uint16": 1, "float32": 5e-6}.get(image.dtype.name, 0) if flag else 0):
        raise SystemExit(f"{image.dtype} {image.shape} to {size}, flag {flag}: off by {error}")
    return expected


def time_grid(options: Namespace) -> list[Result]:
    rng = np.random.default_rng(options.seed)
    shapes = SHAPES + odd_shapes(rng)
    results = []
    print(f"{'microseconds':44} {'ours':>8} {'OpenCV':>8} {'floor':>8}")
    for dtype, method, channels, (old, new) in itertools.product(TARGETS, FLAGS, (1, 3, 4), shapes):
        name = f"{dtype} {method} x{channels} {old[0]}x{old[1]} to {new[0]}x{new[1]}"
        if not options.only.search(name):
            continue
        image = noise(rng, (old[1], old[0], channels)[: 2 + (channels > 1)], dtype)
        result = check_parity(image, new, FLAGS[method])
        call = (image, new, result if options.out else None, 0, 0, FLAGS[method])
        theirs = partial(cv2.resize, *call)
        rows_read = min(1, new[1] * TAPS[method] / old[1])
        ours, plain, ipp, floor = race(
            [
                partial(cv_compat.resize, *call),
                with_ipp(False, theirs),
                with_ipp(True, theirs),
                memory_floor(image, rows_read, result),
            ],
            options.rounds,
        )
        averaged = old[0] != 3 * new[0]
        results.append(Result(name, dtype, method, ours, min(plain, ipp), floor, averaged))
        print(results[-1], flush=True)
    return results


def summarise(results: list[Result], share: float) -> Means:
    means = {}
    for dtype, targets in TARGETS.items():
        for method, target in zip(FLAGS, targets, strict=True):
            group = [r for r in results if (r.dtype, r.method, r.averaged) == (dtype, method, True)]
            if group:
                mean = means[f"{dtype} {method}", "OpenCV"] = geometric_mean(r.ratio for r in group)
                ceiling = geometric_mean(r.theirs / r.floor for r in group)
                print(f"{dtype:8}{method:8} {verdict(mean, target * share)}; floor {ceiling:.1f}x")
    short = [r for r in results if r.ratio < 2 * share and r.ours > 1.5 * r.floor]
    print(f"\n{len(short)} of {len(results)} cases are under {2 * share:g}x and over 1.5 floors")
    print(*short, sep="\n")
    slower = [r for r in results if r.ratio < 1]
    print(f"{len(slower)} cases are slower than OpenCV", *slower, sep="\n")
    return means


def time_loader(options: Namespace, share: float) -> None:
    """More source shapes than the cache holds, so that every call makes its own plan."""
    rng = np.random.default_rng(options.seed)
    pixels = noise(rng, (640 * 640 * 3,), "uint8")
    sides = {(int(h), int(w)) for h, w in rng.integers(300, 640, (500, 2))}
    recent = [pixels[: h * w * 3].reshape(h, w, 3) for h, w in sides]
    for place, images in {"in cache": recent, "in memory": [x.copy() for x in recent]}.items():

        def epoch(resize: Callable[..., object], images: list[np.ndarray] = images) -> None:
            for image in images:
                resize(image, (224, 224))

        compare(f"a new shape on every call, {place}", epoch, len(images), 2.5 * share, options)


def time_tiny(options: Namespace, share: float) -> None:
    for shape in (32, 32), (32, 32, 3):
        image = noise(np.random.default_rng(options.seed), shape, "uint8")

        def calls(resize: Callable[..., object], image: np.ndarray = image) -> None:
            for _ in range(100):
                resize(image, (64, 64))

        compare(f"{shape} to 64x64", calls, 100, 3 * share, options)


def compare(
    name: str, work: Callable[..., None], calls: int, target: float, options: Namespace
) -> None:
    theirs = partial(work, cv2.resize)
    runners = [partial(work, cv_compat.resize), partial(work, ik.resize)]
    runners += [with_ipp(False, theirs), with_ipp(True, theirs)]
    *ours, plain, ipp = race(runners, 3 * options.rounds)
    best = min(plain, ipp)
    for door, seconds in zip(("cv_compat", "resize"), ours, strict=True):
        print(
            f"{name}, {door}: {seconds / calls * 1e6:.2f} against {best / calls * 1e6:.2f} us, "
            f"{verdict(best / seconds, target)}"
        )


def run(options: Namespace, threads: int) -> Means:
    share = 1 if ik.isa() == "avx512" else 0.75
    cv2.setNumThreads(threads)
    cv_compat.setNumThreads(threads)
    print(f"\nOpenCV {cv2.__version__}, {threads} thread(s)")
    results = time_grid(options)
    print()
    means = summarise(results, share)
    if threads == 1 and options.only.search("small calls"):
        time_loader(options, share)
        time_tiny(options, share)
    return means
