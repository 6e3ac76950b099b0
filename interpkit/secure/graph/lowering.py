"""Each operation of the graph, as fixed-point steps."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from interpkit.secure.graph import approximations, piecewise, plain, pooling, ratios, resizing
from interpkit.secure.graph.arithmetic import (
    Arithmetic,
    addend,
    factor,
    row_axes,
    small_scale,
    usual_scale,
)
from interpkit.secure.graph.circuit import MAX_SHIFT, UnprovenError, Value, constant
from interpkit.secure.graph.division import whole_division
from interpkit.secure.graph.node import Input, Node
from interpkit.secure.graph.ops import MOVEMENTS, count_of, terms_of, transposed_axes
from interpkit.secure.graph.ratios import Ratio
from interpkit.secure.graph.steps import BOTH, ROW_SUM
from interpkit.secure.spec import (
    FRACTION,
    INPUT_FRACTION,
    LIMIT,
    ROOM,
    Array,
    Shape,
    precision,
    scaled,
)
from interpkit.secure.taps import read_options

_PRODUCTS = ("matmul", "conv", "conv_transpose")
# A large input makes a large output, so a guard that the output needs may as well come before.
_PASSING = {"add", "subtract", "maximum", "max_pool", "mean", "resize", "concatenate", *MOVEMENTS}

# These leave their operands' low bits as they are.
_EXACT = {*_PASSING, "minimum", "absolute", "where", "sum", "max", "min", "cast"} - {
    "mean",
    "resize",
}
_EXACT |= {"confine", "relu_backward", "max_pool_backward", "scatter"}

_MAX_OWNED = 1 << 40  # of a float that a party computes, if no smaller bound is known


def _demands(nodes: Sequence[Node]) -> dict[bytes, float]:
    """For each node, the largest factor by which a layer of weights will multiply it."""
    demands: dict[bytes, float] = {}
    for node in reversed(nodes):
        for side, operand in enumerate(node.inputs):
            demand = demands.get(node.key, 0) if node.op in _PASSING else 0
            if node.op in _PRODUCTS and (weights := node.inputs[1 - side]).fixed:
                axes = row_axes(node.op, 1 - side, len(weights.shape))
                demand = ROW_SUM
                if weights.op == "constant":  # such weights keep 24 significant bits
                    spare = 16 / max(min(weights.magnitude, 16), 2**-20)
                    demand = spare * np.abs(weights.value).sum(axes, np.float64).max()
            demands[operand.key] = max(demands.get(operand.key, 0), demand)
    return demands


def _shown(nodes: Sequence[Node], revealed: Iterable[Node]) -> set[bytes]:
    """The nodes whose own rounding could be the last before a reveal."""
    shown = {node.key for node in revealed}
    for node in reversed(nodes):
        if node.key in shown and node.op in _EXACT:
            shown.update(each.key for each in node.inputs)
    return shown


class Lowering:
    """Compiles nodes in order."""

    def __init__(self, nodes: Sequence[Node], revealed: Iterable[Node]) -> None:
        self.c = Arithmetic()
        self.values: dict[bytes, Value] = {}
        # A client's Shares may add up to anything. Their guard waits until they have been resized.
        self.unguarded: set[bytes] = set()
        self.demands, self.shown = _demands(nodes), _shown(nodes, revealed)
        # What a gradient passes back through is compiled so that the two can share steps.
        self.undone = {
            (node.op, node.inputs[1].key)
            for node in nodes
            if node.op in ("relu_backward", "max_pool_backward")
        }
        self.ratios: dict[bytes, Ratio] = {}
        self.above: dict[bytes, Value] = {}  # where each such ReLU is above zero

    def lower(self, node: Node) -> None:
        if node.owner != "shared":
            return
        self.c.node = node
        if node.op in ("resize", *MOVEMENTS) and node.inputs[0].key in self.unguarded:
            self.unguarded.add(node.key)
        rule = _RULES[node.op]
        value = rule(self, node, *node.inputs, **node.attrs)
        if value.shape != node.shape:
            value = self.c.move("broadcast", value, shape=node.shape)
        if node.dtype.kind != "f":
            value = value.within(*node.bound)
        self.values[node.key] = value
        exact = node.op in ratios.STARTS or any(each.key in self.ratios for each in node.inputs)
        if exact and ratios.carries(node):
            with suppress(UnprovenError):
                found = ratios.ratio_of(self.c, node, [self.ratio(each) for each in node.inputs])
                if found.top.shape == node.shape:
                    self.ratios[node.key] = found

    def ratio(self, node: Node) -> Ratio:
        return self.ratios.get(node.key) or Ratio(self.value(node), 1)

    def rivals(self, *nodes: Node) -> list[Value]:
        """Two values that compare as two nodes do."""
        for side, node in enumerate(nodes):
            own, other = self.ratios.get(node.key), nodes[1 - side]
            if other.op == "constant" and node.owner == "shared":
                x, bottom = own or Ratio(self.value(node), 1)
                # What is beyond every value compares as anything else that is.
                numbers = other.value if other.dtype.kind != "f" else other.value.astype(float)
                end = 2 * math.ceil(x.largest) + 1
                if other.dtype.kind == "f":
                    numbers = np.clip(np.clip(numbers, -end, end) * bottom, -end, end)
                return [x, addend(np.asarray(numbers), max(x.fraction, FRACTION))][:: 1 - 2 * side]
        if any(node.key in self.ratios for node in nodes):
            with suppress(UnprovenError):
                return [
                    ratios.difference(self.c, self.ratio(nodes[0]), self.ratio(nodes[1])).top,
                    constant(0, 0),
                ]
        return self.comparable(*nodes)

    def slack(self, node: Node) -> int:
        """Fraction bits below which a value holds nothing but rounding errors."""
        if (own := self.ratios.get(node.key)) is None:
            return INPUT_FRACTION
        return min(own.bottom.bit_length() + own.top.fraction + 1, INPUT_FRACTION)

    def value(self, node: Node, scale: int = INPUT_FRACTION, rows: Shape = ()) -> Value:
        """A node as an operand. One in the clear is rounded to `scale` fraction bits."""
        if node.key in self.unguarded:
            # Over all 64 bits, a guard is sound whatever came before.
            x = self.values[node.key]
            limit = 1 << (math.ceil(x.largest / 3) - 1).bit_length()
            if 3 * limit << x.scale >= ROOM - 1:
                raise UnprovenError
            return self.c.guard(replace(x, low=1 - ROOM, high=ROOM - 1, grain=0), limit)
        if node.owner == "shared":
            return self.values[node.key]
        if node.owner == "public":
            return addend(node.value, scale)
        low, high = node.bound
        if node.dtype.kind != "f" or _whole(node):
            scale = 0
        if node.dtype.kind == "f":
            most = LIMIT if node.fixed else _MAX_OWNED
            low, high = (min(max(end, -most), most) for end in (low, high))
        scale = min(scale, 60 - math.ceil(max(-low, high)).bit_length()) if scale else 0
        ends = scaled((low, high), scale)
        if max(-ends[0], ends[1]) >= ROOM:
            raise UnprovenError
        params = {
            "node": node,
            "scale": scale,
            "bound": (low, high),
            "ends": ends,
            "row_axes": rows,
        }
        step = self.c.emit("encode", (), node.shape, node.owner, **params)
        return Value(step, scale, *ends, row_sum=ROW_SUM << scale if rows else None)

    def tamed(self, operand: Node, activation: Node) -> Value:
        """Guarded now, where that needs no opening of its own, if weights will need it later."""
        value = self.value(operand)
        too_large = value.bound[1] * self.demands.get(activation.key, 0) >= 2**25.5
        return self.c.guard(value) if too_large else value

    def factor(self, node: Node, rows: Shape = ()) -> Value:
        """A node as an operand of a product."""
        if node.owner == "public":
            return factor(node.value)
        if node.fixed:
            return self.value(node, INPUT_FRACTION, rows)
        return self.value(node, max(precision(min(node.magnitude, LIMIT)), INPUT_FRACTION))

    def alike(self, *nodes: Node) -> list[Value]:
        """Operands to add or choose from. Those in the clear cost no fraction bits."""
        scales = [self.values[node.key].scale for node in nodes if node.owner == "shared"]
        scale = min(max(*scales, FRACTION, 0), 24) if scales else INPUT_FRACTION
        largest = (
            max(self.values[n.key].largest for n in nodes if n.owner == "shared")
            if scales
            else LIMIT
        )
        return [
            self.value(node, max(scale, small_scale(node.magnitude, largest)))
            if node.op == "constant"
            else self.value(node, INPUT_FRACTION if node.fixed else scale)
            for node in nodes
        ]

    def comparable(self, *nodes: Node) -> list[Value]:
        """Operands that round alike, so that equal numbers stay equal."""
        found = [self.values[node.key].fraction for node in nodes if node.owner == "shared"]
        return [
            self.value(node, max(min(found, default=INPUT_FRACTION), FRACTION)) for node in nodes
        ]


def _whole(node: Node) -> bool:
    """Whether a float is known to hold whole numbers."""
    while node.op in MOVEMENTS:
        node = node.inputs[0]
    return node.op in ("floor", "rint") or (node.op == "cast" and node.inputs[0].dtype.kind != "f")


def _input(self: Lowering, node: Node, source: Input) -> Value:
    encoding = source.encoding
    assert encoding is not None
    if encoding.flagged:
        flag = Value(self.c.emit("flag", (), (), BOTH, source=source), 0, 0, 1)
        self.c.expect_zero(flag, "a guard that failed in an earlier job")
    step = self.c.emit("share", (), node.shape, BOTH, source=source)
    if source.guarded:
        self.unguarded.add(node.key)
    return Value(step, encoding.scale, *scaled(node.bound, encoding.scale), encoding.grain)


def _scalar(node: Node) -> float | None:
    return node.bound[0] if node.op == "constant" and node.bound[0] == node.bound[1] else None


def _clipped(self: Lowering, node: Node) -> Value | None:
    """A maximum or minimum with a public number, or one after the other, in one comparison."""
    ends: dict[str, float] = {}
    inner = node
    while inner.op in ("maximum", "minimum") and inner.op not in ends and inner.owner == "shared":
        x, y = sorted(inner.inputs, key=lambda each: each.op == "constant")
        if (end := _scalar(y)) is None or ("maximum" in ends and end < ends["maximum"]):
            break
        ends[inner.op], inner = end, x
    if not ends:
        return None
    if ends == {"maximum": 0} and ("relu_backward", node.key) in self.undone:
        value, exact = self.c.guard(self.value(inner)), node.key in self.shown
        value, self.above[node.key] = piecewise.rectified(self.c, value, exact=exact)
        return value
    value = self.value(inner) if "minimum" in ends else self.tamed(inner, node)
    low, high = ends.get("maximum"), ends.get("minimum")
    return piecewise.clip(self.c, value, low, high, exact=node.key in self.shown)


def _extreme(self: Lowering, node: Node, x: Node, y: Node) -> Value:
    if (clipped := _clipped(self, node)) is not None:
        return clipped
    c, (p, q) = self.c, self.alike(x, y)
    if node.op == "maximum":
        return piecewise.maximum(c, p, q)
    return c.negate(piecewise.maximum(c, c.negate(p), c.negate(q)))


def _reduced_extreme(self: Lowering, node: Node, x: Node, axes: Shape) -> Value:
    c = self.c
    value = self.value(x) if node.op == "max" else c.negate(self.value(x))
    order = (*axes, *(d for d in range(len(x.shape)) if d not in axes))
    value = c.reshape(
        c.move("transpose", value, axes=order), (count_of(x, axes), math.prod(node.shape))
    )
    value = c.reshape(piecewise.largest(c, value, 0), node.shape)
    return value if node.op == "max" else c.negate(value)


def _max_pool(self: Lowering, node: Node, x: Node, **geometry: Shape) -> Value:
    plan = pooling.passes(x.shape, geometry, ordered=("max_pool_backward", x.key) in self.undone)
    return pooling.max_pool(self.c, self.value(x), plan)[0]


def _max_pool_backward(self: Lowering, node: Node, g: Node, x: Node, **geometry: Shape) -> Value:
    plan = pooling.passes(x.shape, geometry, ordered=True)
    return pooling.max_pool_backward(self.c, self.value(g), self.value(x), plan)


def _relu_backward(self: Lowering, node: Node, g: Node, y: Node) -> Value:
    c, above = self.c, self.above.get(y.key)
    if above is None:
        above = piecewise.negate_bit(c, piecewise.at_least(c, constant(0, 0), self.value(y)))
    # Products come next, so one opening serves the choice, their guard and their truncation.
    value = c.guard(self.value(g))
    shift = 0 if node.key in self.shown else min(value.scale - usual_scale(value), MAX_SHIFT)
    return piecewise.masked(c, above, value, shift)


def _confine(self: Lowering, node: Node, x: Node, limit: int) -> Value:
    value = self.c.guard(self.value(x), limit)
    return value if node.key in self.shown else self.c.truncate(value, FRACTION)


def _product(self: Lowering, node: Node, x: Node, y: Node, **attrs: Any) -> Value:
    if (
        node.op == "matmul"
        and x.op == "softmax"
        and x.owner == "shared"
        and y.shape[-1] < x.shape[-1]
    ):
        # In attention there are fewer values to divide afterwards.
        powers, inverse = approximations.softmax_factors(self.c, self.value(x.inputs[0]))
        values = self.c.guard(self.factor(y))
        mean = self.c.multiply(self.c.product("matmul", powers, values, node.shape), inverse)
        return mean.within(-1.5 * values.largest - 1, 1.5 * values.largest + 1)
    summed = terms_of(node.op, x.shape, y.shape) > 1
    rows = [row_axes(node.op, side, len(each.shape)) * summed for side, each in enumerate((x, y))]
    operands = self.factor(x, rows[0]), self.factor(y, rows[1])
    return self.c.product(node.op, *operands, node.shape, **attrs)


def _multiply(self: Lowering, node: Node, x: Node, y: Node) -> Value:
    x, y = sorted((x, y), key=lambda each: each.op == "constant")
    if y.op == "constant":
        return self.c.times(self.factor(x), y.value)
    return self.c.multiply(self.factor(x), self.factor(y))


def _divisors(y: Node) -> Array:
    if not y.value.all():
        raise ZeroDivisionError("a secret is divided by a public zero")
    return y.value


def _divide(self: Lowering, node: Node, x: Node, y: Node) -> Value:
    if y.op != "constant":
        return approximations.divide(self.c, self.factor(x), self.value(y))
    return self.c.over(self.factor(x), _divisors(y))


def _whole_division(self: Lowering, node: Node, x: Node, y: Node) -> Value:
    dividend, divisor = self.comparable(x, y)
    if y.op == "constant":
        divisor = factor(_divisors(y), ROOM)
    return whole_division(self.c, dividend, divisor)[node.op == "remainder"]


def _floor(c: Arithmetic, x: Value, slack: int) -> Value:
    # A quotient such as 3 / 3 may fall short of 1 by far less than any input can.
    if x.fraction > slack:
        x = c.add(x, constant(2.0 ** -(slack + 1), slack + 1))
    return c.rounded(x, 0, "floor")


def _rint(self: Lowering, node: Node, x: Node) -> Value:
    value = self.value(x)
    if x.key in self.ratios:  # so that a half is a half again
        value = self.c.rounded(value, self.slack(x))
    return self.c.rounded(value, 0, "even")


def _cast(self: Lowering, node: Node, x: Node, dtype: str) -> Value:
    c, value = self.c, self.value(x)
    if node.dtype.kind == "b":
        return piecewise.negate_bit(c, piecewise.equal(c, self.ratio(x).top, constant(0, 0)))
    if x.dtype.kind != "f" or node.dtype.kind == "f":
        return value
    whole = _floor(c, value, self.slack(x))
    if x.bound[0] < 0 and value.fraction:
        up = c.negate(_floor(c, c.negate(value), self.slack(x)))
        whole = piecewise.where(c, piecewise.at_least(c, value, constant(0, 0)), whole, up)
    low, high = map(int, node.bound)
    if low - 1 < x.bound[0] and x.bound[1] < high + 1:
        return piecewise.clip(c, whole, low, high)  # undoes what fixed point may have added
    return piecewise.expect_within(c, whole, low, high, f"a cast of a float beyond ±{LIMIT:,}")


def _where(self: Lowering, node: Node, condition: Node, x: Node, y: Node) -> Value:
    bit = self.value(condition)
    if node.dtype.kind == "b" and (_scalar(x), _scalar(y)) == (0, 1):
        return piecewise.negate_bit(self.c, self.c.truncate(bit, 0))
    return piecewise.where(self.c, bit, *self.alike(x, y))


def _mean(self: Lowering, node: Node, x: Node, axes: Shape) -> Value:
    return self.c.over(self.c.total(self.value(x), axes), np.array(count_of(x, axes)))


def _move(self: Lowering, node: Node, x: Node, *indices: Node, **attrs: Any) -> Value:
    return self.c.move(
        node.op, self.values[x.key], *(each.value.astype(np.int64) for each in indices), **attrs
    )


def _resize(self: Lowering, node: Node, x: Node, options: str) -> Value:
    return resizing.resize(
        self.c, self.values[x.key], read_options(x.shape, x.dtype, options), x.dtype
    )


Rule = Callable[..., Value]


def _unary(function: Rule, *args: Any) -> Rule:
    return lambda self, node, x, **attrs: function(self.c, self.value(x), *args, **attrs)


def _gate(function: Any, unit: int, degree: int) -> Rule:
    return lambda self, node, x: approximations.gate(
        self.c, self.tamed(x, node), function, unit, degree, spare=8 * (node.key in self.shown)
    )


_RULES: dict[str, Rule] = {
    "input": _input,
    "add": lambda self, node, x, y: self.c.add(*self.alike(x, y)),
    "subtract": lambda self, node, x, y: self.c.subtract(*self.alike(x, y)),
    "multiply": _multiply,
    "divide": _divide,
    "floor_divide": _whole_division,
    "remainder": _whole_division,
    "maximum": _extreme,
    "minimum": _extreme,
    "less": lambda self, node, x, y: piecewise.negate_bit(
        self.c, piecewise.at_least(self.c, *self.rivals(x, y))
    ),
    "equal": lambda self, node, x, y: piecewise.equal(self.c, *self.rivals(x, y)),
    "where": _where,
    "absolute": lambda self, node, x: piecewise.absolute(
        self.c, self.value(x), exact=node.key in self.shown
    ),
    "cast": _cast,
    "floor": lambda self, node, x: _floor(self.c, self.value(x), self.slack(x)),
    "rint": _rint,
    **{
        name: _unary(getattr(approximations, name))
        for name in ("exp", "log", "sqrt", "tanh", "erf", "sigmoid", "softmax", "standardize")
    },
    "silu": _gate(plain.silu, 2, 3),
    "gelu": _gate(plain.gelu, 3, 2),
    "gelu_tanh": _gate(plain.gelu_tanh, 3, 2),
    "sum": _unary(Arithmetic.total),
    "mean": _mean,
    "max": _reduced_extreme,
    "min": _reduced_extreme,
    "argmax": _unary(piecewise.argmax),
    **dict.fromkeys(_PRODUCTS, _product),
    "max_pool": _max_pool,
    "resize": _resize,
    **dict.fromkeys(MOVEMENTS, _move),
    "concatenate": lambda self, node, *parts, axis: piecewise.join(
        self.c, self.alike(*parts), axis
    ),
    "logsumexp": _unary(approximations.logsumexp),
    "confine": _confine,
    "silu_slope": _unary(approximations.gate_slope, plain.silu_slope, 2),
    "gelu_slope": _unary(approximations.gate_slope, plain.gelu_slope, 3),
    "gelu_tanh_slope": _unary(approximations.gate_slope, plain.gelu_tanh_slope, 3),
    "inverse_deviation": _unary(approximations.inverse_deviation),
    "relu_backward": _relu_backward,
    "max_pool_backward": _max_pool_backward,
    "resize_backward": lambda self, node, g, **attrs: resizing.linear(
        self.c, self.value(g), transposed_axes(g, **attrs), g.dtype
    ),
    "scatter": lambda self, node, x, places, **attrs: pooling.scatter(
        self.c, self.value(x), places.value.astype(np.int64), **attrs
    ),
}
