"""Antialiased uint8 resize beside Pillow, pillow-simd, cykooz.resizer, kornia-rs and torch.

Each peer gets its input ready in its own format, so no conversion is timed.
"""

import itertools
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

import cykooz_resizer as cykooz
import kornia_rs
import numpy as np
import torch
from against_opencv import SHAPES, Shape, odd_shapes
from harness import Means, geometric_mean, noise, race, verdict
from PIL import Image

import interpkit as ik

FILTERS = {"nearest": 0, "lanczos": 1, "linear": 2, "cubic": 3, "box": 4, "hamming": 5}
MODES = {"linear": "bilinear", "cubic": "bicubic", "lanczos": "lanczos"}
PEERS = ("Pillow", "pillow-simd", "cykooz", "kornia-rs", "torch")

Runner = Callable[[], object]


@cache
def pillow_simd(folder: Path) -> ModuleType:
    """It is also called PIL, so it is imported from its own folder with Pillow out of sight."""
    if not (folder / "PIL").is_dir():
        raise SystemExit(f"pillow-simd is not in {folder}; `make bench` installs it")
    hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith("PIL")}
    sys.path.insert(0, str(folder))
    try:
        return import_module("PIL.Image")
    finally:
        sys.path.pop(0)
        sys.modules.update(hidden)


def with_pillow(module: ModuleType, image: np.ndarray, size: Shape, method: str) -> Runner:
    picture = module.fromarray(image)
    if picture.mode == "RGBA":  # CMYK has four plain channels, with no premultiplying
        picture = module.frombytes("CMYK", picture.size, image.tobytes())
    picture = picture.copy()
    return partial(picture.resize, size, FILTERS[method])


def with_cykooz(image: np.ndarray, size: Shape, method: str, threads: int) -> tuple[Runner, Runner]:
    kind = cykooz.PixelType["U8" if image.ndim == 2 else f"U8x{image.shape[2]}"]
    source = cykooz.ImageData(image.shape[1], image.shape[0], kind, image.tobytes())
    target = cykooz.ImageData(*size, kind)
    name = {"linear": "bilinear", "cubic": "catmull_rom", "lanczos": "lanczos3"}[method]
    options = cykooz.ResizeOptions(
        cykooz.ResizeAlg.convolution(cykooz.FilterType[name]),
        use_alpha=False,
        thread_pool=cykooz.ResizerThreadPool(threads) if threads > 1 else None,
    )
    run = partial(cykooz.Resizer().resize, source, target, options)
    return run, lambda: np.frombuffer(target.get_buffer(), np.uint8)


def peers_for(
    image: np.ndarray, size: Shape, method: str, threads: int, options: Namespace
) -> dict[str, Runner]:
    """The peers whose pixels agree with Pillow's, give or take rounding and pass order."""
    planes = np.atleast_3d(image)
    tensor = torch.from_numpy(planes)[None].permute(0, 3, 1, 2)
    with_torch = partial(
        torch.nn.functional.interpolate, tensor, size[::-1], mode=MODES[method], antialias=True
    )
    fast, read_fast = with_cykooz(image, size, method, threads)
    runners = {
        "Pillow": with_pillow(Image, image, size, method),
        "pillow-simd": with_pillow(pillow_simd(options.pillow_simd), image, size, method),
        "cykooz": fast,
        "torch": with_torch,
    }
    if planes.shape[2] == 3 and threads == min(options.threads):
        runners["kornia-rs"] = partial(kornia_rs.imgproc.resize, planes, size[::-1], MODES[method])
    results = {name: run() for name, run in runners.items()}
    results["cykooz"], results["torch"] = read_fast(), results["torch"][0].permute(1, 2, 0)
    pixels = {name: np.asarray(result).ravel().astype(int) for name, result in results.items()}
    return {n: runners[n] for n in runners if np.abs(pixels[n] - pixels["Pillow"]).mean() < 0.5}


def ours_checked(image: np.ndarray, size: Shape, method: str, stock: Runner) -> Runner:
    ours = partial(ik.resize, image, size[::-1], method=method, convention="pillow")
    if not np.allclose(ours(), stock(), rtol=0, atol=2e-6):
        raise SystemExit(f"{image.dtype} {image.shape} to {size}, {method}: not Pillow's result")
    return ours


def run(options: Namespace, threads: int) -> Means:
    torch.set_num_threads(threads)
    rng = np.random.default_rng(options.seed)
    shapes = SHAPES + odd_shapes(rng)
    print(f"\nAntialiased uint8, {threads} thread(s)")
    print(f"{'microseconds':44} {'ours':>8}", *(f"{name:>11}" for name in PEERS))
    ratios: dict[str, list[tuple[float, float]]] = {}
    for method, channels, (old, new) in itertools.product(MODES, (1, 3, 4), shapes):
        name = f"uint8 {method} x{channels} {old[0]}x{old[1]} to {new[0]}x{new[1]}"
        if options.only.search(name):
            image = noise(rng, (old[1], old[0], channels)[: 2 + (channels > 1)], "uint8")
            peers = peers_for(image, new, method, threads, options)
            runner = ours_checked(image, new, method, peers["Pillow"])
            ours, *times = race([runner, *peers.values()], options.rounds)
            seconds = dict(zip(peers, times, strict=True))
            cells = (f"{seconds[p] * 1e6:11.0f}" if p in seconds else f"{'-':>11}" for p in PEERS)
            print(f"{name:44} {ours * 1e6:8.0f}", *cells, f"{min(times) / ours:6.2f}x", flush=True)
            ratios.setdefault(method, []).append((min(times) / ours, seconds["Pillow"] / ours))
    means = {}
    for method, pairs in ratios.items():
        best, stock = zip(*pairs, strict=True)
        means[f"antialiased {method}", "Pillow"] = geometric_mean(stock)
        means[f"antialiased {method}", "the fastest peer"] = geometric_mean(best)
        print(
            f"{method:8} fastest peer {verdict(geometric_mean(best), 2)}, worst {min(best):.2f}x; "
            f"Pillow {verdict(geometric_mean(stock), 5)}, worst {min(stock):.2f}x"
        )

    print("\nPillow's other filters and modes")
    for dtype, method in itertools.product(("uint8", "uint16", "int32", "float32"), FILTERS):
        name = f"{dtype} {method}"
        if options.only.search(name) and not (dtype == "uint8" and method in MODES):
            found = []
            for old, new in shapes:
                image = noise(rng, old[::-1], "uint16" if dtype == "int32" else dtype).astype(dtype)
                stock = with_pillow(Image, image, new, method)
                ours, theirs = race([ours_checked(image, new, method, stock), stock], 2)
                found.append(theirs / ours)
            print(f"{name:16} {geometric_mean(found):5.1f}x, worst {verdict(min(found), 1)}")
    return means
