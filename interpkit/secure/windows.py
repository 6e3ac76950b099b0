"""The geometry of sliding windows on NCHW arrays, for plain numbers and the ring alike."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from interpkit.secure.spec import Array, Shape

Pair = Sequence[int]  # (rows, columns). Padding is (top, left, bottom, right).


def _check(shape: Shape, stride: Pair, padding: Sequence[int], dilation: Pair) -> None:
    if len(shape) != 4:
        raise ValueError(f"expected (batch, channels, height, width), not shape {shape}")
    if (len(stride), len(dilation), len(padding)) != (2, 2, 4) or (
        min(*stride, *dilation) < 1 or min(padding) < 0
    ):
        raise ValueError(
            f"stride {stride} and dilation {dilation} must be two positive numbers each, "
            f"and padding {padding} four that are not negative"
        )


def window_counts(
    shape: Shape, kernel: Pair, stride: Pair, padding: Sequence[int], dilation: Pair
) -> Shape:
    _check(shape, stride, padding, dilation)
    if len(kernel) != 2 or min(kernel) < 1:
        raise ValueError(f"a kernel has two positive sides, not {tuple(kernel)}")
    spare = [
        shape[2 + d] + padding[d] + padding[2 + d] - dilation[d] * (kernel[d] - 1) - 1
        for d in (0, 1)
    ]
    if min(spare) < 0:
        raise ValueError(
            f"a kernel of {tuple(kernel)} is larger than a padded image of {shape[2:]}"
        )
    return tuple(spare[d] // stride[d] + 1 for d in (0, 1))


def conv_shape(
    x: Shape, w: Shape, stride: Pair, padding: Sequence[int], dilation: Pair, groups: int
) -> Shape:
    sides = window_counts(x, w[2:], stride, padding, dilation)
    if groups < 1 or w[0] % groups or x[1] != w[1] * groups:
        raise ValueError(f"weights of shape {w} in {groups} groups do not fit an input of {x}")
    return (x[0], w[0], *sides)


def padded(x: Array, padding: Sequence[int]) -> Array:
    if not any(padding):
        return np.ascontiguousarray(x)
    top, left, bottom, right = padding
    height, width = x.shape[2:]
    result = np.zeros((*x.shape[:2], top + height + bottom, left + width + right), x.dtype)
    result[:, :, top : top + height, left : left + width] = x
    return result


def plain_conv(
    x: Array, w: Array, stride: Pair, padding: Sequence[int], dilation: Pair, groups: int
) -> Array:
    shape = conv_shape(x.shape, w.shape, stride, padding, dilation, groups)
    spans = [dilation[d] * (w.shape[2 + d] - 1) + 1 for d in (0, 1)]
    windows = np.lib.stride_tricks.sliding_window_view(padded(x, padding), spans, (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    patches = windows.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), groups, w[0].size, -1)
    return np.asarray(w.reshape(groups, -1, w[0].size) @ patches).reshape(shape)


def conv_transpose_shape(
    x: Shape,
    w: Shape,
    stride: Pair,
    padding: Sequence[int],
    dilation: Pair,
    groups: int,
    output_padding: Pair,
) -> Shape:
    _check(x, stride, padding, dilation)
    if len(w) != 4 or groups < 1 or w[0] % groups or x[1] != w[0]:
        raise ValueError(f"weights of shape {w} in {groups} groups do not fit an input of {x}")
    sides = [
        (x[2 + d] - 1) * stride[d] + dilation[d] * (w[2 + d] - 1) + 1 + output_padding[d]
        for d in (0, 1)
    ]
    sides = [sides[d] - padding[d] - padding[2 + d] for d in (0, 1)]
    if min(sides) < 1 or min(output_padding) < 0:
        raise ValueError(f"padding {padding} and output padding {output_padding} leave no output")
    return (x[0], w[1] * groups, *sides)


def conv_transpose(
    x: Array,
    w: Array,
    stride: Pair,
    padding: Sequence[int],
    dilation: Pair,
    groups: int,
    output_padding: Pair,
    matmul: Callable[[Array, Array], Array] = np.matmul,
) -> Array:
    """Each pixel makes a patch, and overlapping patches add up."""
    shape = conv_transpose_shape(
        x.shape, w.shape, stride, padding, dilation, groups, output_padding
    )
    kernels = w.reshape(groups, len(w) // groups, -1).transpose(0, 2, 1)
    patches = matmul(kernels, x.reshape(len(x), groups, len(w) // groups, -1))
    patches = patches.reshape(*shape[:2], *w.shape[2:], *x.shape[2:])
    full = [shape[2 + d] + padding[d] + padding[2 + d] for d in (0, 1)]
    result = np.zeros((*shape[:2], *full), patches.dtype)
    for i, j in np.ndindex(w.shape[2:]):
        places = result[:, :, i * dilation[0] :: stride[0], j * dilation[1] :: stride[1]]
        places[:, :, : x.shape[2], : x.shape[3]] += patches[:, :, i, j]
    return result[:, :, padding[0] : padding[0] + shape[2], padding[1] : padding[1] + shape[3]]


def pool_taps(
    shape: Shape, kernel: Pair, stride: Pair, padding: Sequence[int], dilation: Pair
) -> list[Array]:
    """For each axis, the positions (tap, window). Padding repeats a tap of the same window."""
    taps = []
    for d, count in enumerate(window_counts(shape, kernel, stride, padding, dilation)):
        if kernel[d] * count > 1 << 24:
            raise ValueError(f"{count} windows of {kernel[d]} are past the limit for pooling")
        at = dilation[d] * np.arange(kernel[d])[:, None] + stride[d] * np.arange(count) - padding[d]
        inside = (at >= 0) & (at < shape[2 + d])
        if not inside.any(0).all():
            raise ValueError(f"padding {tuple(padding)} leaves a window with nothing but padding")
        taps.append(np.where(inside, at, np.where(inside, at, 0).max(0)))
    return taps


def plain_max_pool(
    x: Array, kernel: Pair, stride: Pair, padding: Sequence[int], dilation: Pair
) -> Array:
    for d, taps in enumerate(pool_taps(x.shape, kernel, stride, padding, dilation)):
        x = x.take(taps, 2 + d).max(2 + d)
    return x


def scatter(x: Array, places: Array, axis: int, size: int) -> Array:
    """The transpose of `take`: add each slice along `axis` into its place."""
    result = np.zeros((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype)
    index: Any = (*(slice(None),) * axis, places)
    if crowding(places) > 1:
        np.add.at(result, index, x)
    else:
        result[index] = x
    return result


def crowding(places: Array) -> int:
    """The most times that one place occurs."""
    return int(np.unique(places, return_counts=True)[1].max())


def plain_max_pool_backward(g: Array, x: Array, **geometry: Pair) -> Array:
    """Each window's gradient goes to its first maximum, row by row, as in torch."""
    rows, columns = (np.sort(taps, 0) for taps in pool_taps(x.shape, **geometry))
    places = (rows[:, None, :, None] * x.shape[3] + columns[:, None]).reshape(-1, g[0, 0].size)
    planes = x.reshape(-1, x[0, 0].size)
    winners = np.take_along_axis(places, planes[:, places].argmax(1), 0)
    winners += planes.shape[1] * np.arange(len(planes))[:, None]
    return scatter(g.ravel(), winners.ravel(), 0, x.size).reshape(x.shape)
