"""One TLS connection that never blocks."""

import mmap
import select
import socket
import ssl
from collections import deque
from collections.abc import Generator, Iterable
from contextlib import suppress

from interpkit.secure.net.frames import Views, take

# Bytes per system call. `SSLSocket` makes one or two for every record of 16 KB.
CHUNK = 1 << 18
RECORD = 1 << 14
PINS = "the cluster file"  # where trusted certificates are named


class Link:
    """Records pass through memory, so that the socket is read and written in large pieces."""

    def __init__(self, sock: socket.socket, context: ssl.SSLContext, *, server: bool) -> None:
        self.socket = sock
        sock.setblocking(False)
        with suppress(OSError):  # already reset, which the first read will tell
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=server)
        self._ring = memoryview(bytearray(RECORD))  # received, and not yet decrypted
        self._start = self._held = 0
        self.unsent = memoryview(b"")
        self.received = 0
        self.ended = False  # nothing more will arrive
        self.severed = False  # nothing more can be sent

    @property
    def peer_certificate(self) -> bytes | None:
        return self._tls.getpeercert(binary_form=True)

    @property
    def has_room(self) -> bool:
        return self._held < len(self._ring) and not self.ended

    @property
    def buffered(self) -> bool:
        """Whether a read may find something that the socket no longer shows."""
        return bool(self._held or self._incoming.pending or self._tls.pending())

    @property
    def events(self) -> int:
        """What to wait for during a handshake or a greeting."""
        return select.POLLIN | (select.POLLOUT if self.unsent else 0)

    def reserve(self, size: int) -> None:
        """Let `size` bytes be read ahead. Pages that are never reached cost nothing."""
        while self._held:
            self._feed()
        self._ring = memoryview(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))

    def handshake(self) -> Generator[None, None, None]:
        """Yields whenever it must wait for `events`."""
        while True:
            try:
                self._tls.do_handshake()
                return
            except ssl.SSLWantReadError:
                pass
            finally:
                self.write(deque())  # on failure, the alert that says why
            if not self._feed():
                yield from self._stall()

    def expect(self, size: int) -> Generator[None, None, bytes]:
        """Read a few bytes, yielding as `handshake` does."""
        data = memoryview(bytearray(size))
        filled = 0
        while filled < size:
            self.write(deque())
            count = self.read(data[filled:])
            filled += count
            if not count:
                yield from self._stall()
        return bytes(data)

    def say(self, data: bytes) -> None:
        """Send a few bytes now, or else with the next write."""
        self._tls.write(data)
        self.write(deque())

    def write(self, views: Views) -> bool:
        """Send up to a chunk from the front of `views`. False if nothing could be sent."""
        if not self.unsent:
            room = CHUNK
            while views and room:
                room -= self._tls.write(take(views, room))
            self.unsent = memoryview(self._outgoing.read())
        if not self.unsent:
            return False
        try:
            self.unsent = self.unsent[self.socket.send(self.unsent) :]
        except BlockingIOError:
            return False
        except OSError:
            self.sever()  # what the peer sent first may still be read, and say why
            return False
        return True

    def sever(self) -> None:
        self.severed, self.unsent = True, memoryview(b"")

    def read(self, view: memoryview) -> int:
        """Fill as much of `view` as has arrived, up to about a chunk."""
        filled, size, decrypt = 0, len(view), self._tls.read
        while filled < size and filled < CHUNK:
            if not (self._incoming.pending or self._tls.pending() or self._feed()):
                break
            try:
                count: int = decrypt(size - filled, view[filled:])  # type: ignore[assignment]
            except ssl.SSLWantReadError:
                continue
            if not count:
                self.ended = True
                break
            filled += count
        return filled

    def pull(self) -> None:
        """Move what has arrived from the socket to the ring, which must have room."""
        end = (self._start + self._held) % len(self._ring)
        try:
            count = self.socket.recv_into(
                self._ring[end : end + min(CHUNK, len(self._ring) - self._held)]
            )
        except BlockingIOError:
            return
        except OSError:
            count = 0
        self.ended = not count
        self._held += count
        self.received += count

    def discard(self) -> None:
        """Drop what has arrived: a socket closed with unread bytes drops its unsent ones."""
        self._start = self._held = 0
        self.pull()

    def close(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)  # even if a forked child holds a copy
        self.release()

    def release(self) -> None:
        self.socket.close()
        self._ring, self._held, self.ended = memoryview(b""), 0, True

    def _feed(self) -> bool:
        if not self._held and not self.ended:
            self.pull()
        if not self._held:
            return False
        count = self._incoming.write(self._ring[self._start : self._start + min(CHUNK, self._held)])
        self._held -= count
        # An empty ring starts over, so that only a chunk of it is in use and stays in the cache.
        self._start = (self._start + count) % len(self._ring) if self._held else 0
        return True

    def _stall(self) -> Generator[None, None, None]:
        if self.ended:
            raise ConnectionResetError("it closed the connection")
        yield


def wait(wanted: Iterable[tuple[socket.socket, int]], seconds: float) -> dict[int, int]:
    """The events of those sockets that are ready, by descriptor."""
    poll = select.poll()
    for sock, events in wanted:
        poll.register(sock, events)
    return dict(poll.poll(max(seconds, 0) * 1000))


def rejected(error: OSError) -> bool:
    """Whether the other end refused this one's certificate."""
    reason = str(error.reason) if isinstance(error, ssl.SSLError) else ""
    return "ALERT" in reason and any(word in reason for word in ("CERTIFICATE", "_CA", "DECRYPT"))


def describe(error: OSError, pins: str = PINS) -> str:
    """Why a connection failed, in words that are not the peer's."""
    if isinstance(error, ssl.SSLCertVerificationError):
        if "expired" in error.verify_message:
            return "its certificate has expired"
        return f"its certificate is not in {pins}"
    if isinstance(error, ssl.SSLError):
        reason = str(error.reason).lower().replace("_", " ")
        if rejected(error):
            return f"it does not accept this role's certificate; compare cluster files ({reason})"
        return f"TLS failed ({reason})"
    return error.strerror or str(error)
