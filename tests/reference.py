"""A resize as its definition reads: one matrix per axis, in float64."""

import numpy as np


def keys(x, a=-0.75):
    x = np.abs(x)
    near = (a + 2) * x**3 - (a + 3) * x**2 + 1
    far = a * (x**3 - 5 * x**2 + 8 * x - 4)
    return np.where(x < 1, near, np.where(x < 2, far, 0))


FILTERS = {
    "linear": (1, lambda x: np.maximum(1 - np.abs(x), 0)),
    "cubic": (2, keys),
    "lanczos": (4, lambda x: np.sinc(x) * np.sinc(x / 4) * (np.abs(x) < 4)),
}


def matrix(old, new, method, antialias=False):
    """OpenCV's grid and filters, with the true mean for area."""
    step = old / new
    if method == "area":
        edges, pixels = np.arange(new + 1)[:, None] * step, np.arange(old)
        covered = np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)
        return np.maximum(covered, 0) / step
    support, shape = FILTERS[method]
    stretch = max(step, 1) if antialias else 1
    centres = (np.arange(new) + 0.5) * step - 0.5
    if not antialias:
        centres = centres.astype(np.float32)
    margin = int(support * stretch) + 2
    positions = np.arange(-margin, old + margin)
    weights = shape((positions - centres[:, None]) / stretch)
    repeat_ends = np.eye(old)[np.clip(positions, 0, old - 1)]
    return weights @ repeat_ends / weights.sum(axis=1, keepdims=True)


def resize(array, size, axes, method, antialias=False):
    result = array.astype(np.float64)
    for axis, new in zip(axes, size, strict=True):
        weights = matrix(array.shape[axis], new, method, antialias)
        result = np.moveaxis(np.tensordot(weights, result, (1, axis)), 0, axis)
    return result
