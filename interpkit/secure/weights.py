"""A model's weights, which cannot change, so that a session may mask them once."""

import secrets
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from interpkit.secure.spec import Array


class Weights(Mapping[str, Array]):
    """Named arrays that can never be written to.

    A session masks them on their first use, and then reuses that work. To change a weight,
    make new ``Weights``. A plain dict works in their place, and is masked in every job.

    Examples
    --------
    >>> weights = Weights({"bias": np.zeros(3)})
    >>> Weights({**weights, "gain": np.ones(3)})
    <Weights: 2 arrays, 6 values>
    """

    def __init__(self, arrays: Mapping[str, ArrayLike]) -> None:
        self._arrays = {name: frozen(np.asarray(array)) for name, array in arrays.items()}
        self.version = secrets.token_hex(16)  # random, as a hash would let others test guesses

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name].view()  # so that not even its shape can be set

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return Weights, (self._arrays,)

    def __repr__(self) -> str:
        values = sum(array.size for array in self._arrays.values())
        return f"<Weights: {len(self)} arrays, {values:,} values>"


def frozen(array: Array) -> Array:
    """An array in the memory of a `bytes`, which NumPy will not make writeable."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    if isinstance(base, bytes) and not array.flags.writeable:
        return array.view()
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)
