"""The graph's functions that NumPy lacks, on plain arrays."""

import math
from typing import Any

import numpy as np

from interpkit.secure.spec import Array, Shape

_erf = np.frompyfunc(math.erf, 1, 1)


def erf(x: Array) -> Array:
    return np.asarray(_erf(x), x.dtype)


def sigmoid(x: Array) -> Any:
    return (1 + np.tanh(x / 2)) / 2


def silu(x: Array) -> Any:
    return x * sigmoid(x)


def gelu(x: Array) -> Any:
    return x * (1 + erf(x / math.sqrt(2))) / 2


def gelu_tanh(x: Array) -> Any:
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2


def softmax(x: Array) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def standardize(x: Array, eps: float) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(np.square(centred).mean(-1, keepdims=True) + eps)


def sliced(x: Any, starts: Shape, steps: Shape, shape: Shape) -> Any:
    x = x[(*(slice(start, None, step) for start, step in zip(starts, steps, strict=True)), ...)]
    return x[(*(slice(side) for side in shape), ...)]
