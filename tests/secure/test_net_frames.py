"""The checks on frames, which both transports share."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interpkit.secure.errors import PeerError
from interpkit.secure.net.frames import HEADER, FrameReader, Framing, Kind


def read(framing, stream, kind, size, step=1 << 20):
    """The next frame's payload, and the rest of the stream."""
    target = bytearray(size)
    reader = FrameReader(framing, kind, size, [memoryview(target)])
    while reader.views:
        if not stream:
            raise reader.truncated()
        count = min(len(reader.views[0]), len(stream), step)
        reader.views[0][:count], stream = stream[:count], stream[count:]
        reader.advance(count)
    return bytes(reader.message if kind is Kind.MESSAGE else target), stream


@given(st.lists(st.tuples(st.sampled_from(Kind), st.binary(max_size=40))), st.integers(1, 30))
def test_frames_arrive_however_the_stream_is_cut(frames, step):
    sender, receiver = Framing("a"), Framing("b")
    stream = b"".join(b"".join(sender.frame(kind, [memoryview(data)])) for kind, data in frames)
    for kind, data in frames:
        payload, stream = read(receiver, stream, kind, len(data), step)
        assert payload == data
    assert not stream


@settings(max_examples=400)
@given(
    st.binary(max_size=HEADER.size)
    | st.builds(
        HEADER.pack, st.integers(0, 3), st.integers(0, 1), st.sampled_from([0, 7, 8, 9, 2**64 - 1])
    ),
    st.binary(max_size=12),
    st.sampled_from(Kind),
    st.integers(1, 30),
)
def test_any_bytes_give_a_valid_frame_or_name_the_sender(head, tail, kind, step):
    stream = head + tail
    lengths = range(9) if kind is Kind.MESSAGE else [8]
    valid = [
        stream[HEADER.size :][:length]
        for length in lengths
        if stream.startswith(HEADER.pack(kind, 0, length)) and len(stream) >= HEADER.size + length
    ]
    if valid:
        assert read(Framing("b"), stream, kind, 8, step)[0] == valid[0]
    else:
        with pytest.raises(PeerError, match="party b"):
            read(Framing("b"), stream, kind, 8, step)
