"""Channels between three threads of one process."""

import threading
from collections import deque
from dataclasses import dataclass, field

from interpkit.secure.net.faults import Notice
from interpkit.secure.net.framed import FramedNetwork
from interpkit.secure.net.frames import FrameReader, Views, take
from interpkit.secure.net.network import ROLES, Network

CAPACITY = 4 << 20  # bytes in flight, per direction
CHUNK = 1 << 16  # small enough that malloc reuses its memory


def memory_networks() -> dict[str, Network]:
    """A network for each role, to be used from a thread each."""
    lock = threading.Lock()
    networks: dict[str, MemoryNetwork] = {}
    for role in ROLES:
        networks[role] = MemoryNetwork(role, networks, lock)
    return dict(networks)


@dataclass(repr=False)
class _Pipe:
    chunks: Views = field(default_factory=deque)
    size: int = 0

    def write(self, views: Views) -> None:
        while views and self.size < CAPACITY:
            self.chunks.append(memoryview(bytes(take(views, CHUNK))))
            self.size += len(self.chunks[-1])

    def read(self, reader: FrameReader) -> None:
        while reader.views and self.chunks:
            chunk = take(self.chunks, len(reader.views[0]))
            self.size -= len(chunk)
            reader.views[0][: len(chunk)] = chunk
            reader.advance(len(chunk))


class MemoryNetwork(FramedNetwork):
    def __init__(self, role: str, everyone: dict[str, "MemoryNetwork"], lock: threading.Lock):
        super().__init__(role)
        self._everyone = everyone
        self._changed = threading.Condition(lock)
        self._inboxes = {peer: _Pipe() for peer in self.sent}

    def _transfer(self, peer: str, views: Views, reader: FrameReader | None, patient: bool) -> None:
        other = self._everyone[peer]
        inbox, outbox = self._inboxes[peer], other._inboxes[self.role]
        with self._changed:
            while True:
                gone = peer in self._departures.left
                before = inbox.size, outbox.size
                if not gone:
                    outbox.write(views)
                if reader:
                    inbox.read(reader)
                if before != (inbox.size, outbox.size):
                    other._changed.notify()
                if not views and not (reader and reader.views):
                    return
                if gone or self._departures.failure:
                    raise self._ended(peer, None if views else reader)
                self._check_open()
                self._changed.wait(1)  # an endless wait can miss a Ctrl-C that just precedes it

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def _leave(self, notice: Notice) -> None:
        with self._changed:
            for peer in self.sent:
                other = self._everyone[peer]
                if self.role not in other._departures.left:
                    other._departures.record(self.role, notice.error(self.role))
                    other._changed.notify()
        self._release()

    def _release(self) -> None:
        for inbox in self._inboxes.values():
            inbox.chunks.clear()
