"""Ready a shared X for products: a learns X + A, b learns X - A, and the dealer knows A.

    2XW = (X + A)(W + B) + (X - A)(W - B) - 2AB

is then one product for each role. A is the sum of a pad from each party, and each sends its
term under its own pad, so what either sees is uniform. No role sees both X + A and X - A.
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
from interpkit.secure.spec import Array


def cost(step: Step) -> Traffic:
    return Traffic(1, 16 * step.size)


def party(me: Party, step: Step, x: Array | None) -> Rounds:
    term = flat(x, step.shape)
    kept, sent = np.empty((2, step.size), np.uint64)
    above, below = (kept, sent) if me.leads else (sent, kept)
    for part in chunks(step.size):
        pad = me.random.draw(part.stop - part.start)
        np.add(term[part], pad, out=above[part])
        np.subtract(term[part], pad, out=below[part])
    view = yield from swap(sent)
    view += kept
    return view


def dealer(me: Dealer, step: Step, x: None) -> Rounds:
    masks = np.empty(step.size, np.uint64)
    for part in chunks(step.size):
        mask = me.a.fill(masks[part])
        mask += me.b.draw(len(mask))
    yield NOTHING
    return masks
