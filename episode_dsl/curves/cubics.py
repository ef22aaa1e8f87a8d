"""A bounded motif: three cubic pieces whose curvature is piecewise linear and never changes sign.

Over a motif of width w, x″ is (m₁ − m₀)/w times a density on [0, 1] with mean μ, the motif's bend. Its knots are
0, μ², 1 − μ̄² and 1, where μ̄ = 1 − μ. The secant is then μ·m₀ + μ̄·m₁.
"""

from dataclasses import dataclass

from episode_dsl.curves.arrays import Array
from episode_dsl.curves.links import Share


@dataclass(frozen=True)
class Cubic:
    """Its methods take the time since `start`."""

    start: Array
    width: Array
    first_value: Array
    first_slope: Array
    first_curvature: Array
    jerk: Array

    def value(self, d: Array) -> Array:
        return self.first_value + d * (self.first_slope + d * (self.first_curvature / 2 + d * self.jerk / 6))

    def slope(self, d: Array) -> Array:
        return self.first_slope + d * (self.first_curvature + d * self.jerk / 2)

    def curvature(self, d: Array) -> Array:
        return self.first_curvature + d * self.jerk

    def area(self, d: Array) -> Array:
        bending = self.first_curvature / 6 + d * self.jerk / 24
        return d * (self.first_value + d * (self.first_slope / 2 + d * bending))


@dataclass(frozen=True)
class Point:
    time: Array
    value: Array
    slope: Array


def curvature_caps(first: Point, last: Point, width: Array, bend: Share) -> tuple[Array, Array]:
    """The largest curvature, in size, that each end of the motif may take."""
    mean = abs(last.slope - first.slope) / width
    return mean * bend.rest / bend.part, mean * bend.part / bend.rest


def inner_height(bend: Share, near: Array, far: Array) -> Array:
    """The density at the knot μ², given the shares in [0, 1] of their caps that the two ends take.

    Every term is positive, so the curvature keeps its sign.
    """
    mu, rest = bend.part, bend.rest
    mass = rest * (2 + mu * rest) + (1 - near) * mu * (2 - rest**2) + far * mu * rest * (1 + mu)
    return rest * mass / (mu * (1 + rest))


def motif_cubics(
    first: Point, last: Point, width: Array, bend: Share, first_share: Array, last_share: Array
) -> tuple[Cubic, Cubic, Cubic]:
    mu, rest = bend.part, bend.rest
    mean = (last.slope - first.slope) / width
    k0 = mean * first_share * rest / mu
    k1 = mean * inner_height(bend, first_share, last_share)
    k2 = mean * inner_height(bend.flipped(), last_share, first_share)
    k3 = mean * last_share * mu / rest
    w0, w1, w2 = width * mu**2, width * 2 * mu * rest, width * rest**2

    left = Cubic(first.time, w0, first.value, first.slope, k0, (k1 - k0) / w0)
    middle = Cubic(first.time + w0, w1, left.value(w0), left.slope(w0), k1, (k2 - k1) / w1)
    # The last piece is found backwards from its end, so that rounding does not pile up there.
    ending = Cubic(last.time, w2, last.value, last.slope, k3, (k3 - k2) / w2)
    right = Cubic(middle.start + w1, w2, ending.value(-w2), ending.slope(-w2), k2, ending.jerk)
    return left, middle, right
