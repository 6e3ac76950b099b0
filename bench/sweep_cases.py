"""Inputs off the beaten track, each with the peers that can do the same job."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import cv2
import dask.array
import numpy as np
import torch
from against_onnx import SETTINGS, session_for
from against_opencv import TAPS, with_ipp
from against_pillow import FILTERS
from against_torch import MODES, backward_of, laid_out
from harness import noise
from PIL import Image

import interpkit as ik
from interpkit import torch_compat

Sides = tuple[int, ...]
Runner = Callable[[], object]


@dataclass
class Race:
    ours: Runner
    peers: list[Runner]  # the first gives the result that ours is checked against
    source: np.ndarray
    share: float = 1  # of the source that is needed


Case = tuple[str, Callable[[], Race]]

# (height, width), before and after
USUAL = {"shrink": ((900, 1300), (371, 509)), "grow": ((301, 403), (703, 937))}
ODD = {
    "tiny": ((5, 7), (9, 4)),
    "icon": ((48, 48), (16, 16)),
    "wide": ((8, 100_000), (5, 61_000)),
    "tall": ((100_000, 8), (61_000, 5)),
    "row": ((1, 300_000), (1, 470_000)),
    "column": ((300_000, 1), (470_000, 1)),
    "10:1": ((2000, 3000), (203, 297)),
    "100:1": ((2000, 3000), (21, 29)),
    "to a pixel": ((700, 900), (1, 1)),
    "1:4": ((240, 320), (960, 1280)),
    "1:50": ((21, 29), (1000, 1500)),
    "squash": ((1500, 300), (200, 1400)),
    "width only": ((700, 1300), (700, 801)),
    "height only": ((1300, 700), (801, 700)),
}
FLAGS = {
    **{name: flag for flag, name in enumerate(("nearest", "linear", "cubic", "area", "lanczos"))},
    **{"linear-exact": 5, "nearest-exact": 6},
}
DTYPES = "uint8 int8 uint16 int16 uint32 int32 int64 float16 float32 float64".split()  # noqa: SIM905
VIEWS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "crop": lambda x: x[50:-50, 50:-50],
    "upside down": lambda x: x[::-1],
    "mirrored": lambda x: x[:, ::-1],
    "BGR": lambda x: x[..., 2::-1],
    "no alpha": lambda x: x[..., :3],
    "one channel": lambda x: x[..., 1],
    "every other": lambda x: x[::2, ::2],
    "rotated": np.rot90,
    "from planes": lambda x: np.moveaxis(np.moveaxis(x, 2, 0).copy(), 0, 2),
    "Fortran": lambda x: np.asfortranarray(x[..., 0]),
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder()),
}


def pixels(sides: Sides, channels: int, dtype: str) -> np.ndarray:
    return noise(np.random.default_rng(0), (*sides, channels)[: 2 + (channels > 1)], dtype)


def with_opencv(image: np.ndarray, size: Sides, method: str) -> Race:
    def theirs() -> np.ndarray:
        native = image if image.dtype.isnative else image.astype(image.dtype.newbyteorder())
        return cv2.resize(native, size[::-1], interpolation=FLAGS[method])

    peers = [with_ipp(False, theirs), with_ipp(True, theirs)]
    try:
        peers[0]()
    except cv2.error:  # it lacks the type, or the channel count
        peers = []
    convention = ik.conventions.opencv(area_faults=True)
    ours = partial(ik.resize, image, size, method=method, convention=convention, axes=(0, 1))
    return Race(ours, peers, image, min(1, size[0] * TAPS[method.split("-")[0]] / len(image)))


def opencv_cases() -> Iterator[Case]:
    def make(shape: str, channels: int, dtype: str, method: str) -> Race:
        old, new = (USUAL | ODD)[shape]
        if channels > 8:
            old, new = (old[0] // 4, old[1] // 4), (new[0] // 4, new[1] // 4)
        return with_opencv(pixels(old, channels, dtype), new, method)

    common, methods = ("uint8", "uint16", "float32"), list(FLAGS)[:5]
    for group, choices in {
        "types": (USUAL, (1, 3), DTYPES, FLAGS),
        "channels": (USUAL, (2, 5, 64), common, methods),
        "shapes": (ODD, (1, 3), ("uint8", "float32"), methods),
    }.items():
        for case in itertools.product(*choices):
            yield f"{group}: {{2}} {{3}} x{{1}} {{0}}".format(*case), partial(make, *case)


def view_cases() -> Iterator[Case]:
    def make(view: str, shape: str, dtype: str, method: str) -> Race:
        old, new = USUAL[shape]
        channels = 4 if view == "no alpha" else 3
        return with_opencv(VIEWS[view](pixels(old, channels, dtype)), new, method)

    for case in itertools.product(VIEWS, USUAL, ("uint8", "float32"), ("nearest", "linear")):
        yield "views: {2} {3} {0} {1}".format(*case), partial(make, *case)


def pillow_cases() -> Iterator[Case]:
    modes = {"L": (1, "uint8"), "RGB": (3, "uint8"), "LA": (2, "uint8"), "RGBA": (4, "uint8")}
    modes |= {"I;16": (1, "uint16"), "I": (1, "int32"), "F": (1, "float32")}

    def make(shape: str, mode: str, method: str) -> Race:
        old, new = (USUAL | ODD)[shape]
        image = pixels(old, *modes[mode]) // (2 if mode == "I" else 1 if mode != "F" else 2**-8)
        theirs = partial(Image.fromarray(image).copy().resize, new[::-1], FILTERS[method])
        options = {"method": method, "convention": "pillow", "alpha": mode.endswith("A")}
        return Race(partial(ik.resize, image, new, axes=(0, 1), **options), [theirs], image)

    cases = itertools.chain(
        itertools.product(USUAL, modes, FILTERS),
        itertools.product(ODD, ("L", "RGB", "F"), ("nearest", "box", "linear", "lanczos")),
    )
    for case in cases:
        yield "pillow: {1} {2} {0}".format(*case), partial(make, *case)


TENSORS: list[tuple[Sides, Sides]] = [
    ((2, 5, 301, 403), (127, 171)),
    ((3, 64, 19, 23), (38, 46)),
    ((2, 2, 17, 13), (400, 300)),
    ((1, 2, 1500, 2000), (15, 21)),
    ((64, 640, 2, 2), (4, 4)),
    ((16, 320, 7, 7), (1, 1)),
    ((16, 320, 1, 1), (13, 13)),
    ((1, 2, 3, 5), (4, 7)),
    ((1, 2, 40, 150, 170), (90, 70, 80)),
    ((1, 5, 9, 11, 13), (36, 44, 52)),
    ((1, 1, 2_000_000), (726_000,)),
    ((500, 5, 24), (61,)),
]


def torch_cases() -> Iterator[Case]:
    def make(shape: Sides, size: Sides, variant: str, mode: str, backward: bool) -> Race:
        values = noise(np.random.default_rng(0), shape, "uint8")
        x = laid_out(values, variant).to(getattr(torch, variant.split()[0]))
        settings = {"size": size, "mode": mode.split()[0], "antialias": "antialias" in mode}
        doors = [
            partial(door, **settings)
            for door in (torch_compat.interpolate, torch.nn.functional.interpolate)
        ]
        grad = doors[0](x)
        ours, theirs = (backward_of(d, x, grad) if backward else partial(d, x) for d in doors)
        source = np.ones((grad if backward else x).nbytes, np.uint8)
        return Race(ours, [theirs], source)

    for i, (shape, size) in enumerate(TENSORS):
        variants = ["float32"] + ["float32 last"] * (len(size) > 1)
        variants += ["float64", "float16", "bfloat16", "bfloat16 last", "uint8 last"] * (i < 2)
        for variant, mode, backward in itertools.product(variants, MODES[len(size)], (False, True)):
            lacks = "float16" in variant and "antialias" in mode
            if not (lacks or ("uint8" in variant and (backward or mode == "area"))):
                name = f"torch: {variant} {mode} {shape} to {size}{' backward' * backward}"
                yield name.replace(", ", "x"), partial(make, shape, size, variant, mode, backward)


def onnx_cases(threads: int) -> Iterator[Case]:
    def make(shape: Sides, size: Sides, settings: dict) -> Race:
        x = noise(np.random.default_rng(0), shape, "float32")
        theirs = partial(session_for(shape[:2] + size, settings, threads).run, None, {"x": x})
        convention = ik.conventions.onnx(**settings)
        return Race(partial(ik.resize, x, size, axes=(2, 3), convention=convention), [theirs], x)

    for (shape, size), settings in itertools.product(TENSORS[:8], SETTINGS[1:]):
        name = f"onnx: {' '.join(map(str, settings.values()))} {shape} to {size}"
        yield name.replace(", ", "x"), partial(make, shape, size, settings)


def option_cases() -> Iterator[Case]:
    """Options that no peer has in one call, beside what a user would write with OpenCV."""

    def alpha(shape: str, dtype: str) -> Race:
        old, new = USUAL[shape]
        image = pixels(old, 4, dtype)
        image[..., 3] = np.maximum(image[..., 3], image.max() / 2)

        def theirs() -> np.ndarray:
            x = image.astype(np.float32)
            x[..., :3] *= x[..., 3:]
            x = cv2.resize(x, new[::-1])
            x[..., :3] /= x[..., 3:]
            return (x if dtype == "float32" else np.rint(x)).astype(dtype, copy=False)

        return Race(partial(ik.resize, image, new, alpha=True), [theirs], image)

    def batch(sides: Sides, count: int, channels: int, dtype: str, size: Sides) -> Race:
        images = np.stack([np.atleast_3d(pixels(sides, channels, dtype))] * count)
        white = 1 if dtype == "float32" else np.iinfo(dtype).max

        def theirs() -> np.ndarray:
            result = np.empty((count, channels, *size), np.float32)
            for image, planes in zip(images, result, strict=True):
                planes[:] = np.atleast_3d(cv2.resize(image, size[::-1])).transpose(2, 0, 1)
                planes /= white
            return result

        ours = partial(ik.preprocess, list(images), size)
        return Race(ours, [theirs], images, min(1, 2 * size[0] / sides[0]))

    for case in itertools.product(USUAL, ("uint8", "uint16", "float32")):
        yield "options: {1} alpha {0}".format(*case), partial(alpha, *case)
    for case in [
        ((28, 28), 1, 1, "uint8", (32, 32)),
        ((32, 32), 512, 3, "uint8", (40, 40)),
        ((375, 500), 1, 3, "uint8", (224, 224)),
        ((3000, 4000), 2, 3, "uint8", (640, 640)),
        ((512, 512), 16, 1, "uint16", (300, 300)),
        ((256, 256), 8, 5, "uint16", (384, 384)),
        ((480, 640), 8, 3, "float32", (320, 320)),
    ]:
        yield "options: preprocess {1} of {3} x{2} {0} to {4}".format(*case), partial(batch, *case)


def all_cases(threads: int) -> Iterator[Case]:
    return itertools.chain(
        opencv_cases(),
        view_cases(),
        pillow_cases(),
        torch_cases(),
        onnx_cases(threads),
        option_cases(),
    )


def resizing(shape: Sides, dtype: str, scale: float, **options: object) -> Runner:
    return partial(ik.resize, np.ones(shape, dtype), scale=scale, **options)


def gradient(count: int) -> Runner:
    resizer = ik.Resizer((32 * count, 64, 56, 56), scale=1.5, axes=(2, 3), convention="torch")
    return partial(resizer.backward, np.ones(resizer.output_shape, np.float32))


def lazily(count: int) -> Runner:
    image = dask.array.from_array(np.ones((4000 * count, 6000), np.uint8), 2000, name=False)
    return lambda: ik.resize(image, scale=0.37).compute(scheduler="sync")


# Each makes a job of n times its usual size, which is already too large for the cache.
GROWTH: dict[str, Callable[[int], Runner]] = {
    "taller": lambda n: resizing((3000 * n, 4000, 3), "uint8", 0.6, method="cubic"),
    "wider": lambda n: resizing((3000, 4000 * n, 3), "uint8", 0.6, convention="pillow"),
    "more channels": lambda n: resizing((500, 600, 30 * n), "float32", 0.7, axes=(0, 1)),
    "more tiny planes": lambda n: resizing((200_000 * n, 7, 7), "float32", 2, axes=(1, 2)),
    "deeper volume": lambda n: resizing((100 * n, 400, 400), "int16", 0.9, axes=(0, 1, 2)),
    "longer signal": lambda n: resizing((4_000_000 * n, 2), "float32", 0.9183, axes=0),
    "backward, larger batch": gradient,
    "preprocess, more images": lambda n: partial(
        ik.preprocess, [np.ones((400 + i % 200, 500, 3), "u1") for i in range(100 * n)], (224, 224)
    ),
    "Dask, more chunks": lazily,
}
