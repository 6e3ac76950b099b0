"""A public piecewise polynomial of an opened z, in one round.

z is in piece t = (c >> shift) - (r >> shift) mod 128, at the place u - w, where u and w are the
fractions that the low bits of c and of r make.

The dealer shares, modulo 2, 128 bits of which one marks r's index. Each party turns its share by
c's index, and adds up the coefficients T of the pieces that it marks. The two sums differ by
s T[t], where the sign s is known to the dealer alone. The parties open V = s T[t] + q under
fresh pads. The result,

    sum over j of s (V[j] - q[j]) (u - w)^j,

is then linear in what they know (V and powers of u) and in what the dealer shares (s times powers
of w, and such sums of q). All that either party sees is uniform.
"""

import numpy as np

from interpkit.secure.graph.steps import Step
from interpkit.secure.protocols.roles import (
    NOTHING,
    Dealer,
    Party,
    Rounds,
    Traffic,
    chunks,
    flat,
    swap,
)
from interpkit.secure.ring import kernels
from interpkit.secure.spec import Array


def _powers(step: Step) -> int:
    return int(step.params["pieces"].array.shape[1])


def cost(step: Step) -> Traffic:
    return Traffic(1, 16 * _powers(step) * step.size, (8 + 16 * _powers(step)) * step.size)


def _byte_sums(pieces: Array) -> Array:
    """For each byte of a share and each value of it, the sum of the pieces that it marks."""
    marks = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little")
    sums = np.zeros((16, 256, 4), np.int32)
    sums[..., : pieces.shape[1]] = marks.astype(float) @ pieces.reshape(16, 8, -1)
    return sums


def party(me: Party, step: Step, c: Array) -> Rounds:
    opened, powers = flat(c, step.shape), _powers(step)
    shift, detail, sums = (
        step.params["shift"],
        step.params["detail"],
        _byte_sums(step.params["pieces"].array),
    )
    sent = np.empty(powers * step.size, np.uint64)
    for part in chunks(step.size):
        (marks,) = me.dealt((2 * (part.stop - part.start), np.uint64))
        padded = me.random.fill(sent[powers * part.start : powers * part.stop])
        kernels().add_pieces(padded, opened[part], shift, marks, sums, me.leads)
    received = yield from swap(sent)
    result = np.empty(step.size, np.uint64)
    for part in chunks(step.size):
        (parts,) = me.dealt(((2 * powers - 1) * (part.stop - part.start), np.uint64))
        rows = slice(powers * part.start, powers * part.stop)
        coefficients = np.add(received[rows], sent[rows], out=received[rows])
        kernels().spline(
            result[part], opened[part], coefficients, parts, shift, detail, powers == 4
        )
    return result


def dealer(me: Dealer, step: Step, r: Array) -> Rounds:
    masks, powers = flat(r, step.shape), _powers(step)
    shift, detail = step.params["shift"], step.params["detail"]
    negative, pads = np.empty(step.size, np.uint8), np.empty(powers * step.size, np.uint64)
    for part in chunks(step.size):
        marks = kernels().one_hot(masks[part], shift)
        receiver = me.deal(marks, xor=True)
        kernels().hot_bits(negative[part], marks, masks[part], shift)
        negative[part] ^= receiver == "a"  # whether b's share has the mark
        pad = me.a.fill(pads[powers * part.start : powers * part.stop])
        pad += me.b.draw(len(pad))
    yield NOTHING
    result = np.empty(step.size, np.uint64)
    for part in chunks(step.size):
        pad = pads[powers * part.start : powers * part.stop]
        me.deal(
            kernels().spline_parts(
                result[part], negative[part], masks[part], pad, shift, detail, powers == 4
            )
        )
    return result
