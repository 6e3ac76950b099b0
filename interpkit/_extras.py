"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, user: str) -> Iterator[None]:
    """Around the imports of an extra, to say how to install it."""
    try:
        yield
    except ModuleNotFoundError as missing:
        raise ModuleNotFoundError(
            f'{user} needs {missing.name}: in a clone of interpkit, run pip install ".[{extra}]"',
            name=missing.name,
        ) from missing
