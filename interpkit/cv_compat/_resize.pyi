from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def resize(
    src: NDArray[Any],
    dsize: Sequence[int] | None,
    dst: NDArray[Any] | None = None,
    fx: float = 0,
    fy: float = 0,
    interpolation: int = 1,
) -> NDArray[Any]: ...
def setNumThreads(nthreads: int) -> None: ...
def getNumThreads() -> int: ...
