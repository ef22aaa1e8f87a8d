"""Continuous piecewise polynomials in exact arithmetic: the shape functions, and tables over levels.

A table joins its entries with straight lines, so that a level can be treated as a number.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import pairwise

from flint import fmpq, fmpq_poly

from episode_dsl.checker.boxes import Side
from episode_dsl.checker.finding import Rejected
from episode_dsl.checker.intervals import ENTIRE, Interval, around

X = fmpq_poly([0, 1])
HALVINGS = 6


class Spline:
    """Piece i lies between breaks i − 1 and i; the first and last pieces go on for ever."""

    def __init__(self, kind: str, breaks: Sequence[fmpq], coefficients: Sequence[fmpq]) -> None:
        if any(left >= right for left, right in pairwise(breaks)):
            raise Rejected("a spline's breaks do not increase")
        if kind != "table" and (len(breaks) < 2 or len(coefficients) != len(breaks) + 2):
            raise Rejected("a spline does not have two more coefficients than breaks")
        self.kind, self.breaks, self.coefficients = kind, breaks, coefficients

    @classmethod
    def table(cls, entries: Sequence[fmpq]) -> "Spline":
        return cls("table", [fmpq(index) for index in range(len(entries))], entries)

    @cached_property
    def name(self) -> str:
        text = " ".join(map(str, [self.kind, *self.breaks, ";", *self.coefficients]))
        return blake2b(text.encode(), digest_size=16).hexdigest()

    @cached_property
    def pieces(self) -> list[fmpq_poly]:
        if self.kind == "table":
            entries = self.coefficients
            lines = [(X - index) * (b - a) + a for index, (a, b) in enumerate(pairwise(entries))]
            return [fmpq_poly([entries[0]]), *lines, fmpq_poly([entries[-1]])]
        cubics = [self._de_boor(index) for index in range(len(self.breaks) - 1)]
        return [self._beyond(cubics[0], self.breaks[0]), *cubics, self._beyond(cubics[-1], self.breaks[-1])]

    @cached_property
    def slopes(self) -> list[fmpq_poly]:
        return [piece.derivative() for piece in self.pieces]

    def _de_boor(self, index: int) -> fmpq_poly:
        knots = [self.breaks[0]] * 3 + [*self.breaks] + [self.breaks[-1]] * 3
        points = [fmpq_poly([c]) for c in self.coefficients[index : index + 4]]
        for step in (1, 2, 3):
            for j in range(3, step - 1, -1):
                left, right = knots[index + j], knots[index + j + 4 - step]
                points[j] = points[j - 1] + (points[j] - points[j - 1]) * (X - left) / (right - left)
        return points[3]

    def _beyond(self, cubic: fmpq_poly, end: fmpq) -> fmpq_poly:
        return (X - end) * (cubic.derivative()(end) if self.kind == "linear" else fmpq(0)) + cubic(end)

    def __call__(self, x: fmpq) -> fmpq:
        return self.pieces[bisect_right(self.breaks, x)](x)

    def extent(self, side: Side, order: int = 0) -> tuple[tuple[fmpq, fmpq] | None, Interval]:
        """Bounds on the value (order 0) or the slope (order 1): exact ones, if finite, and in floats."""
        if (self, order) not in side.splines:
            exact = self._extent(side, self.slopes if order else self.pieces)
            side.splines[self, order] = exact, (around(exact[0])[0], around(exact[1])[1]) if exact else ENTIRE
        known: tuple[tuple[fmpq, fmpq] | None, Interval] = side.splines[self, order]
        return known

    def _extent(self, side: Side, pieces: list[fmpq_poly]) -> tuple[fmpq, fmpq] | None:
        if side.low is None or side.high is None:
            return None
        first, last = bisect_right(self.breaks, side.low), bisect_left(self.breaks, side.high)
        if side.is_point:
            values = [pieces[first](side.low), pieces[last](side.low)]
        else:
            stretches = pairwise([side.low, *self.breaks[first:last], side.high])
            values = [
                v for i, (a, b) in enumerate(stretches, first) for v in _controls(pieces[i], a, b, HALVINGS)
            ]
        return min(values), max(values)


def _controls(cubic: fmpq_poly, a: fmpq, b: fmpq, halvings: int) -> list[fmpq]:
    """Numbers whose range holds the polynomial's on [a, b]: its Bézier control points, on halves if need be."""
    first, last = cubic(a), cubic(b)
    if cubic.degree() < 2:
        return [first, last]
    slope, third = cubic.derivative(), (b - a) / 3
    inner = [first + third * slope(a), last - third * slope(b)]
    low, high = min(first, last), max(first, last)
    if not halvings or all(low <= point <= high for point in inner):
        return [first, *inner, last]
    middle = (a + b) / 2
    return _controls(cubic, a, middle, halvings - 1) + _controls(cubic, middle, b, halvings - 1)
