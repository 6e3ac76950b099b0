"""Smooth functions on their whole domains: comparisons find the piece, a polynomial the rest."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from interpkit.secure.graph import plain
from interpkit.secure.graph.arithmetic import Arithmetic, usual_scale
from interpkit.secure.graph.circuit import UnprovenError, Value, constant
from interpkit.secure.graph.piecewise import Pieces, cut_at, largest, negate_bit, working_scale
from interpkit.secure.spec import FRACTION, Array

# Inside a polynomial, values within ±1 have 28 fraction bits, and their products 57.
_FINE, _PRODUCT = 28, 57

EXP_LIMIT = 20  # exp of more fails the job
_EXP_FLOOR = -14  # exp of less is zero

Function = Callable[[Array], Any]


def polynomial(c: Arithmetic, x: Value, function: Function, degree: int) -> Value:
    """Interpolate `function` over x's bound, where it must stay within ±4."""
    low, high = x.bound
    if x.low == x.high:
        return constant(np.full(x.shape, function(np.array(low))), _FINE)
    # A slope of five bits maps x into ±1 with no truncation, if x is short enough.
    slope_bits = max(5 - math.frexp(2 / (high - low))[1], 0)
    x = c.truncate(x, _FINE - slope_bits)
    low, high = x.bound
    slope = math.floor(2 / (high - low) * 2**slope_bits) / 2**slope_bits
    middle = round((low + high) / 2 * 2**x.scale * 2) / 2 ** (x.scale + 1)
    u = c.mix([(x, slope)], -middle * slope, _FINE)
    coefficients = chebyshev.chebinterpolate(lambda t: function(middle + t / slope), degree)  # type: ignore[no-untyped-call]

    @cache
    def basis(k: int) -> Value:
        if k == 1:
            return u
        twice = c.multiply(basis(k // 2), basis(k - k // 2))
        terms = [(twice, 2.0), (u, -1.0)] if k % 2 else [(twice, 2.0)]
        return c.truncate(c.mix(terms, k % 2 - 1, _PRODUCT).within(-1.001, 1.001), _FINE)

    def evaluate(series: Array) -> Value:
        """Paterson and Stockmeyer's way: few products, and short sums that are free."""
        if len(series) <= 4:
            terms = [(basis(k), float(series[k])) for k in range(1, len(series))]
            return c.mix(terms, float(series[0]), _PRODUCT)
        power = 1 << (len(series) - 1).bit_length() - 1
        quotient, rest = chebyshev.chebdiv(series, np.eye(power + 1)[power])  # type: ignore[no-untyped-call]
        return c.add(
            c.multiply(c.truncate(evaluate(quotient), _FINE), basis(power)), evaluate(rest)
        )

    # A slope of at most degree^2 times the size leaves little between these samples.
    samples = chebyshev.chebval(np.cos(np.linspace(0, np.pi, 2049)), coefficients)  # type: ignore[no-untyped-call]
    ends = math.floor(samples.min() * 256 - 0.25) / 256, math.ceil(samples.max() * 256 + 0.25) / 256
    return evaluate(coefficients).within(*ends)


def exp(c: Arithmetic, x: Value) -> Value:
    """e^x is e^k, for the nearest odd k, times a polynomial of the rest."""
    (x,) = c.make_room([x], 2 ** max(FRACTION - x.scale, 0) * 2)
    scale = min(working_scale(x), 24)
    edges = range(_EXP_FLOOR, EXP_LIMIT + 1, 2)
    pieces = Pieces(c, x, scale, [edge << scale for edge in edges])
    c.expect_zero(pieces.reaches(-1), f"exp of {EXP_LIMIT} or more")
    steps = pieces.table([0, *((edge - _EXP_FLOOR) << scale for edge in edges)], scale)
    terms = [(pieces.ramp(0), 1), (steps, -1), (constant(1, scale), -1)]
    rest = c.combine(terms, scale, (-1 << scale, 1 << scale))
    powers = pieces.table([0, *(cut_at(math.exp(edge + 1), 24) for edge in edges[:-1]), 0], 24)
    result = c.multiply(polynomial(c, rest, np.exp, 7).within(0.36, 2.72), powers, fine=True)
    return result.within(0, math.exp(min(x.bound[1], EXP_LIMIT)) * 1.001 + 2**-16)


class Normalised:
    """|x| as mantissa * 4^exponent, with the mantissa from 1/4 to 1. Zero gets some mantissa."""

    def __init__(self, c: Arithmetic, x: Value, scale: int, *, signed: bool) -> None:
        self.c, self.signed = c, signed and x.low < 0
        if x.magnitude << scale >> x.scale >= 1 << 59:
            x = c.guard(x)
        width = (-(-x.magnitude << scale >> x.scale)).bit_length()
        if width > 59:
            raise UnprovenError
        # Piece i holds the integers below 2^tops[i], and the first begins at 1.
        first = 2 - scale % 2
        tops = [*range(first, max(width, 1) + 2, 2)]
        self.exponents = [(top - scale) // 2 for top in tops]
        cuts = [1, *(1 << top for top in tops[:-1])]
        # Below zero, and below what rounding could have made of zero.
        below = [1 - cut for cut in cuts[::-1]] if self.signed else [-2 << max(scale - FRACTION, 0)]
        self.pieces = Pieces(c, x, scale, below + cuts)
        self.positive = self.pieces.reaches(len(below))

        shifts = self.pieces.table(self._entries([1 << tops[-1] - top for top in tops], -1), 0)
        whole = replace(self.pieces.value, scale=tops[-1])
        mantissa = c.proven_product("multiply", whole, shifts, x.shape, (0, 1 << tops[-1]))
        if self.signed:
            self.nonzero = c.combine(
                [(self.positive, 1), (negate_bit(c, self.pieces.reaches(len(below) - 1)), 1)], 0
            )
        else:
            self.nonzero = self.positive
        filled = [(mantissa, 1), (negate_bit(c, self.nonzero), 1 << mantissa.scale)]
        self.mantissa = c.combine(
            filled, mantissa.scale, (1 << mantissa.scale >> 2, 1 << mantissa.scale)
        )

    def _entries(self, entries: Sequence[int], sign: int) -> list[int]:
        below = [sign * entry for entry in entries[::-1]] if self.signed else [0]
        return [*below, 0, *entries]

    def power(self, exponent: int, sign: int = 1) -> Value:
        """2^(exponent * x's exponent), times `sign` where x is negative. Zero where x is."""
        scale = max(0, *(-exponent * e for e in self.exponents))
        entries = [1 << scale + exponent * e for e in self.exponents]
        return self.pieces.table(self._entries(entries, sign), scale)

    def expect_nonzero(self, reason: str) -> None:
        self.c.expect_zero(negate_bit(self.c, self.nonzero), reason)


def divide(c: Arithmetic, x: Value | None, y: Value) -> Value:
    """x / y, or 1 / y."""
    parts = Normalised(c, y, usual_scale(y), signed=True)
    parts.expect_nonzero("division by zero")
    quotient = polynomial(c, parts.mantissa, lambda m: 0.5 / m, 15)
    quotient = replace(quotient, scale=quotient.scale - 1)
    if x is not None:
        quotient = c.multiply(x, quotient, fine=False)
    return c.multiply(quotient, parts.power(-2, -1), fine=True)


def log(c: Arithmetic, x: Value) -> Value:
    parts = Normalised(c, x, usual_scale(x), signed=False)
    parts.expect_nonzero("log of zero or less")
    entries = [cut_at(e * math.log(4), _FINE) for e in parts.exponents]
    whole = parts.pieces.table([0, 0, *entries], _FINE)
    return c.add(c.truncate(polynomial(c, parts.mantissa, np.log, 11), _FINE), whole)


def sqrt(c: Arithmetic, x: Value) -> Value:
    parts = Normalised(c, x, usual_scale(x), signed=False)
    c.expect_zero(negate_bit(c, parts.pieces.reaches(0)), "sqrt of a negative number")
    result = c.multiply(polynomial(c, parts.mantissa, np.sqrt, 11), parts.power(1), fine=True)
    return result.within(0, math.sqrt(max(x.bound[1], 0)) * 1.001 + 2**-7)


def _folded(c: Arithmetic, x: Value, reach: float) -> tuple[Pieces, Value]:
    """x's pieces, cut at -reach, 0 and reach, and min(|x|, reach)."""
    (x,) = c.make_room([x], 2 ** max(FRACTION - x.scale, 0) * 2)
    scale = min(working_scale(x, reach), 20)
    end = cut_at(reach, scale)
    pieces = Pieces(c, x, scale, [-end, 0, end])
    terms = [(constant(end, 0), 1), (pieces.ramp(0), -1), (pieces.ramp(1), 2), (pieces.ramp(2), -1)]
    return pieces, c.combine(terms, scale, (0, end))


def _odd(c: Arithmetic, x: Value, function: Function, reach: float, degree: int) -> Value:
    """An odd function that is within the error of ±1 beyond `reach`."""
    pieces, size = _folded(c, x, reach)
    curve = polynomial(c, size, function, degree).within(-0.001, 1.001)
    shift = curve.scale - _FINE
    upper = c.select(pieces.reaches(1), curve, shift)
    return c.combine([(upper, 2), (c.truncate(curve, _FINE), -1)], _FINE).within(-1.001, 1.001)


def tanh(c: Arithmetic, x: Value) -> Value:
    return _odd(c, x, np.tanh, 6.25, 15)


def erf(c: Arithmetic, x: Value) -> Value:
    return _odd(c, x, plain.erf, 3.5, 11)


def sigmoid(c: Arithmetic, x: Value) -> Value:
    return c.mix([(_odd(c, x, lambda v: np.tanh(v / 2), 12.5, 15), 0.5)], 0.5, _FINE + 1)


def gate(c: Arithmetic, x: Value, function: Function, reach: float, degree: int) -> Value:
    """x times a sigmoid: ReLU, plus a dip that is even and dies out by `reach`."""
    pieces, size = _folded(c, x, reach)
    dip = polynomial(c, size, lambda v: function(-v), degree)
    return c.add(pieces.ramp(1), dip)


def softmax(c: Arithmetic, x: Value) -> Value:
    axis, count = len(x.shape) - 1, x.shape[-1]
    # Any number near the maximum will do, so each level of its tree may miss by a little.
    depth = max(count - 1, 1).bit_length()
    (x,) = c.make_room([x], 4)
    gap = c.subtract(x, largest(c, x, axis, depth.bit_length() + 1))
    powers = c.truncate(exp(c, gap.within(gap.bound[0], 0.5)), 26)
    total = c.total(powers, (axis,)).within(0.99, 2 * count)
    return c.multiply(powers, c.trim(divide(c, None, total).within(0, 1.02))).within(0, 1.001)


def standardize(c: Arithmetic, x: Value, eps: float) -> Value:
    axis, count = len(x.shape) - 1, x.shape[-1]
    x = c.trim(c.guard(x))
    centred = c.subtract(
        x, c.truncate(c.over(c.total(x, (axis,)), np.array(count)), max(x.scale, FRACTION))
    )
    squares = c.product("dot", centred, centred, (*x.shape[:-1], 1))
    scale = min(squares.scale, 58 - math.ceil(squares.largest + count * eps + 1).bit_length())
    squares = c.truncate(squares, scale)
    # Four units outweigh the truncations, so that no square is more than the sum.
    least = max(cut_at(count * eps, scale), 4)
    total = c.combine([(squares, 1), (constant(least, 0), 1)], scale)
    parts = Normalised(c, total.between(least - 3, total.high), scale, signed=False)
    root = math.sqrt(count)
    whole = math.frexp(root)[1]
    gain = polynomial(c, parts.mantissa, lambda m: root / 2**whole / np.sqrt(m), 11)
    gain = c.multiply(replace(gain, scale=gain.scale - whole), parts.power(-1), fine=True)
    # The gain is large only where the centred values are small.
    gain = c.truncate(gain, 59 - whole - centred.scale)
    end = math.ceil(1.01 * root * 2 ** (gain.scale + centred.scale))
    return c.proven_product("multiply", centred, gain, x.shape, (-end, end))
