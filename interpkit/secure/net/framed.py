"""The part of a network that is the same for every transport."""

import os
import threading
from abc import abstractmethod
from collections import deque
from copy import copy

from interpkit.secure.errors import PeerError, SecureError
from interpkit.secure.net.faults import Departures, Notice, PeerLeftError, named
from interpkit.secure.net.frames import FrameReader, Framing, Kind, Views
from interpkit.secure.net.network import ROLES, Buffers, Network


class FramedNetwork(Network):
    """Frames and counts what is sent. A transport only moves bytes.

    Any thread may call `close`, which ends a wait in another.
    """

    def __init__(self, role: str) -> None:
        self.role = role
        self._framings = {peer: Framing(peer) for peer in ROLES if peer != role}
        self.sent = dict.fromkeys(self._framings, 0)
        self.message_bytes = 0
        self._departures = Departures()
        self._process = os.getpid()
        self._busy = threading.RLock()
        self._broken: PeerError | None = None
        self._closed = False

    def exchange(self, peer: str, outgoing: Buffers = (), incoming: Buffers = ()) -> None:
        framing = self._framing(peer)
        sources, targets = _bytes_of(outgoing), _bytes_of(incoming)
        reader = None
        if targets:
            if any(view.readonly for view in targets if view):
                raise ValueError("an incoming array is read-only")
            reader = FrameReader(framing, Kind.ARRAYS, sum(map(len, targets)), targets)
        views = framing.frame(Kind.ARRAYS, sources) if sources else deque()
        self._guarded(peer, views, reader, patient=True)
        self.sent[peer] += sum(map(len, sources))

    def send_message(self, peer: str, message: bytes) -> None:
        views = self._framing(peer).frame(Kind.MESSAGE, [memoryview(message)])
        self._guarded(peer, views, None, patient=True)
        self.message_bytes += len(message)

    def receive_message(self, peer: str, limit: int, *, patient: bool = False) -> bytes:
        reader = FrameReader(self._framing(peer), Kind.MESSAGE, limit)
        self._guarded(peer, deque(), reader, patient=patient)
        return bytes(reader.message)

    def close(self, error: BaseException | None = None) -> None:
        if os.getpid() != self._process:
            self._release()  # in silence: the parent is still talking
            return
        self._closed = True
        self._wake()
        with self._busy:
            # A failure that was seen here is passed on, lest the third role blame this one.
            self._leave(Notice.of(self._broken or error, self.role))

    def _framing(self, peer: str) -> Framing:
        if os.getpid() != self._process:
            raise SecureError("a connection cannot be used after a fork: connect again")
        if peer not in self._framings:
            raise ValueError(f"{named(self.role)} has no peer {peer!r}")
        return self._framings[peer]

    def _guarded(self, peer: str, views: Views, reader: FrameReader | None, patient: bool) -> None:
        with self._busy:
            self._check_open()
            if self._broken:
                raise copy(self._broken)
            try:
                self._transfer(peer, views, reader, patient)
            except PeerLeftError:
                raise  # the other peer can still be reached
            except PeerError as error:
                self._broken = copy(error)  # its frames would keep a job's memory, in a cycle
                raise
            except BaseException:
                self._broken = PeerError(self.role, f"{named(self.role)} was interrupted")
                raise

    def _check_open(self) -> None:
        if self._closed:
            raise PeerError(self.role, f"{named(self.role)} has closed its connections")

    def _ended(self, peer: str, reader: FrameReader | None) -> PeerError:
        """The error for a stream that ended while more was wanted of it."""
        error = self._departures.blame(peer)
        if reader and reader.received and reader.views and not self._departures.failure:
            return reader.truncated()
        return copy(error) or PeerError(peer, f"{named(peer)} closed its connection")

    @abstractmethod
    def _transfer(self, peer: str, views: Views, reader: FrameReader | None, patient: bool) -> None:
        """Send all of `views` while filling `reader`."""

    @abstractmethod
    def _wake(self) -> None:
        """Make a waiting `_transfer` look again."""

    @abstractmethod
    def _leave(self, notice: Notice) -> None:
        """Tell the others, unless that is done, and release everything."""

    @abstractmethod
    def _release(self) -> None:
        """Give up what this process holds, telling nobody."""


def _bytes_of(arrays: Buffers) -> list[memoryview]:
    try:
        return [array.data.cast("B") if array.size else memoryview(b"") for array in arrays]
    except TypeError:
        raise ValueError("arrays to send or fill must be C-contiguous") from None
