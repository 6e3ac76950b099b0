"""What a protocol is handed: one role's channel, and its streams of randomness for one step."""

import math
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from interpkit.secure.net.network import Network
from interpkit.secure.randomness import Stream
from interpkit.secure.spec import Array, Shape

# For each round, a party yields what it sends and what it wants filled, or None for either.
# The dealer yields at the same places, so that it deals in the order of use.
Rounds = Generator[tuple[Array | None, Array | None], None, Any]
NOTHING = (None, None)


class Traffic(NamedTuple):
    rounds: int = 0
    online: int = 0  # bytes between the parties, both ways
    dealer: int = 0  # bytes from the dealer


@dataclass(repr=False)
class Role:
    """One role's part in one step."""

    network: Network
    seeds: Mapping[str, bytes]  # of this job, by the other role that has each
    purpose: str  # no other step of the job has the same
    turn: int  # the parties take turns to be sent the dealer's corrections

    def _stream(self, other: str) -> Stream:
        return Stream(self.seeds[other], self.purpose)

    def _next_receiver(self) -> str:
        self.turn += 1
        return "ab"[self.turn % 2]


class Party(Role):
    @property
    def name(self) -> str:
        return self.network.role

    @property
    def leads(self) -> bool:
        """Party a adds what both parties know."""
        return self.name == "a"

    @cached_property
    def random(self) -> Stream:
        """Known to this party and the dealer."""
        return self._stream("dealer")

    @cached_property
    def common(self) -> Stream:
        """Known to both parties, and not to the dealer."""
        return self._stream("b" if self.leads else "a")

    def dealt(self, *parts: tuple[int, DTypeLike]) -> list[Array]:
        """This party's shares of what the dealer gave to `deal`."""
        shares = [np.empty(count, dtype) for count, dtype in parts]
        if self._next_receiver() == self.name:
            self.network.exchange("dealer", (), [share for share in shares if share.size])
            return shares
        return [self.random.fill(share) for share in shares]


class Dealer(Role):
    @cached_property
    def a(self) -> Stream:
        return self._stream("a")

    @cached_property
    def b(self) -> Stream:
        return self._stream("b")

    def deal(self, *secrets: Array, xor: bool = False) -> str:
        """Share flat arrays. One party draws its shares, and the other is sent its own.

        Returns that receiver, whose shares are left in the arrays.
        """
        receiver = self._next_receiver()
        stream = self.b if receiver == "a" else self.a
        for secret in secrets:
            pad = stream.draw(secret.size, secret.dtype)
            (np.bitwise_xor if xor else np.subtract)(secret, pad, out=secret)
        self.network.exchange(receiver, [secret for secret in secrets if secret.size])
        return receiver


def flat(term: Array | None, shape: Shape, dtype: DTypeLike = np.uint64) -> Array:
    """A role's term as adjacent values, which are zeros if it has none."""
    if term is None:
        return np.zeros(math.prod(shape), dtype)
    return np.ascontiguousarray(
        term if term.shape == shape else np.broadcast_to(term, shape)
    ).ravel()


def swap(mine: Array) -> Rounds:
    """Send an array, and return the other party's."""
    theirs = np.empty_like(mine)
    yield mine, theirs
    return theirs
