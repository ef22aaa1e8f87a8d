"""How an unconstrained raw parameter becomes a positive step or a fraction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # `lint` reads forms, and need not load numpy.
    from episode_dsl.curves.arrays import Array, Arrays

Link = Literal["identity", "positive", "log", "logit"]
"""`positive` is the identity on a GAM that must itself stay above 0: the paper's additive form."""

LINEAR_RANGE = 8
SOFT_MARGIN = 2


def bound(raw: Array, xp: Arrays) -> Array:
    """The identity on ±8, bending smoothly towards ±10, so that no width or ratio can degenerate."""
    inner = xp.clip(raw, xp.constant(-LINEAR_RANGE), xp.constant(LINEAR_RANGE))
    return inner + SOFT_MARGIN * xp.tanh((raw - inner) / SOFT_MARGIN)


@dataclass(frozen=True)
class Share:
    """A number in (0, 1) beside its complement, which subtraction would lose near 1."""

    part: Array
    rest: Array

    @classmethod
    def from_odds(cls, odds: Array) -> Share:
        rest = 1 / (1 + odds)
        return cls(odds * rest, rest)

    def flipped(self) -> Share:
        return Share(self.rest, self.part)
