"""`torch_compat.interpolate` beside `F.interpolate`, forward and backward."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from harness import Means, geometric_mean, memory_floor, noise, race, verdict

from interpkit import torch_compat

Sides = tuple[int, ...]
GROUPS: dict[str, list[tuple[Sides, Sides]]] = {
    "batches": [
        ((8, 3, 375, 500), (224, 224)),
        ((8, 3, 224, 224), (384, 384)),
        ((2, 3, 1080, 1920), (720, 1280)),
    ],
    "feature maps": [
        ((8, 512, 7, 7), (14, 14)),
        ((8, 256, 14, 14), (28, 28)),
        ((4, 128, 32, 32), (64, 64)),
        ((4, 256, 56, 56), (25, 25)),
        ((2, 21, 65, 65), (513, 513)),
    ],
    "volumes": [
        ((1, 1, 128, 128, 128), (96, 96, 96)),
        ((1, 4, 48, 64, 64), (96, 128, 128)),
        ((2, 32, 12, 12, 12), (24, 24, 24)),
    ],
    "signals": [((16, 2, 44100), (16000,)), ((8, 256, 100), (250,))],
    "tiny": [((1, 3, 8, 8), (16, 16))],
}
TARGETED = ("batches", "feature maps", "volumes")
MODES = {
    1: ["nearest", "linear", "area"],
    2: ["nearest", "bilinear", "bicubic", "area", "bilinear antialias", "bicubic antialias"],
    3: ["nearest", "trilinear", "area"],
}


def cases(rng: np.random.Generator) -> Iterator[tuple[str, Sides, Sides, str]]:
    """Group, shape, size and variant. Each targeted group gains a shape from the seed."""

    def drawn(lead: Sides, low: int, high: int, axes: int) -> tuple[Sides, Sides]:
        old, new = rng.integers(low, high, (2, axes)).tolist()
        return (*lead, *old), tuple(new)

    extra = {
        "batches": [drawn((4, 3), 150, 700, 2)],
        "feature maps": [drawn((4, 192), 9, 50, 2)],
        "volumes": [drawn((1, 2), 30, 110, 3)],
    }
    for group, shapes in GROUPS.items():
        for shape, size in shapes + extra.get(group, []):
            yield group, shape, size, "float32"
            if group in TARGETED and shape[1] > 1:
                yield f"{group}, channels last", shape, size, "float32 last"
            if group == "batches":
                yield "uint8 batches", shape, size, "uint8"
                yield "uint8 batches", shape, size, "uint8 last"


def laid_out(array: np.ndarray, variant: str) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1) if "last" in variant else tensor


def backward_of(
    resize: Callable[..., torch.Tensor], x: torch.Tensor, grad: torch.Tensor
) -> partial:
    leaf = x.detach().requires_grad_()
    return partial(torch.autograd.grad, resize(leaf), leaf, grad, retain_graph=True)


def run(options: Namespace, threads: int) -> Means:
    torch.set_num_threads(threads)
    rng = np.random.default_rng(options.seed)
    print(f"\ntorch {torch.__version__}, {threads} thread(s)")
    print(f"{'microseconds':72} {'ours':>8} {'torch':>8} {'floor':>8}")
    ratios = defaultdict(list)
    for group, shape, size, variant in cases(rng):
        x = laid_out(noise(rng, shape, variant.split()[0]), variant)
        for mode in MODES[len(size)]:
            name = f"{variant} {mode} {shape} to {size}".replace(", ", "x")
            if not options.only.search(f"{group} {name}") or (x.dtype, mode) == (
                torch.uint8,
                "area",
            ):
                continue
            settings = {"size": size, "mode": mode.split()[0], "antialias": "antialias" in mode}
            doors = [
                partial(door, **settings)
                for door in (torch_compat.interpolate, torch.nn.functional.interpolate)
            ]
            result = doors[0](x)
            torch.testing.assert_close(result, doors[1](x), rtol=0, atol=1e-5)
            passes = {"forward": ([partial(door, x) for door in doors], x, result)}
            if x.is_floating_point():
                passes["backward"] = [backward_of(door, x, result) for door in doors], result, x
            for direction, (runners, source, target) in passes.items():
                floor = memory_floor(source.numpy(), 1, target.numpy())
                ours, theirs, least = race([*runners, floor], options.rounds)
                print(
                    f"{name:63} {direction:8} {ours * 1e6:8.0f} {theirs * 1e6:8.0f} "
                    f"{least * 1e6:8.0f} {theirs / ours:6.2f}x",
                    flush=True,
                )
                ratios[group, direction].append(theirs / ours)
    for (group, direction), found in ratios.items():
        mean = verdict(geometric_mean(found), 2 if group in TARGETED else 1)
        print(f"{group:28} {direction:9} {mean}, worst {verdict(min(found), 1)}")
    return {(" ".join(work), "torch"): geometric_mean(found) for work, found in ratios.items()}
