"""The secure benchmark's cases. NumPy alone, since every peer's environment imports this."""

from pathlib import Path

import numpy as np

RESIZES = ("linear", "cubic")
MODELS = ("resnet18", "resnet50", "vit-block")
SIDE = 224
# The shape of each secret input. A model's weights are secret too.
SHAPES = {
    "linear": [(1080, 1920, 3)],
    "cubic": [(1080, 1920, 3)],
    "relu": [(1_000_000,)],
    "matmul": [(512, 512), (512, 512)],
    "batched-matmul": [(12, 197, 64), (12, 64, 197)],
    "resnet18": [(1, 3, SIDE, SIDE)],
    "resnet50": [(1, 3, SIDE, SIDE)],
    "vit-block": [(1, 197, 768)],
}
CASES = tuple(SHAPES)


def inputs(case: str, models: Path | None = None) -> list[np.ndarray]:
    """Seeded float32 values: pixels in [0, 1], others in [-1, 1]. A model gets a photograph."""
    if case in MODELS:
        return [model_file(case, models)["input"]]
    rng = np.random.default_rng(0)
    low = 0 if case in RESIZES else -1
    return [rng.uniform(low, 1, shape).astype(np.float32) for shape in SHAPES[case]]


def reference(case: str, models: Path | None = None) -> np.ndarray:
    """The answer in floating point."""
    if case in MODELS:
        return model_file(case, models)["output"]
    x, *others = (array.astype(np.float64) for array in inputs(case))
    if case in RESIZES:
        for _ in range(2):
            index, weights = taps(case, len(x))
            x = np.einsum("otwc,ot->woc", x[index], weights)
        return x
    return np.maximum(x, 0) if case == "relu" else x @ others[0]


def model_file(case: str, models: Path | None) -> np.lib.npyio.NpzFile:
    """What `peer_path` of tests/secure/pretrained.py wrote into the folder `models`."""
    if models is None:
        raise ValueError(f"{case} needs the folder of models")
    return np.load(models / f"{case}.npz")


def taps(method: str, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices and weights, each [SIDE, taps], with half-pixel centres and no antialiasing."""
    centres = (np.arange(SIDE)[:, None] + 0.5) * length / SIDE - 0.5
    reach = 1 if method == "linear" else 2
    index = np.floor(centres).astype(np.int64) + np.arange(1 - reach, 1 + reach)
    d, a = abs(index - centres), -0.75
    cubic = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    return index.clip(0, length - 1), 1 - d if method == "linear" else cubic
