"""A drawn curve, or a batch of curves of one composition: its arrays broadcast against the times."""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Literal

from episode_dsl.curves.arrays import Array, Arrays
from episode_dsl.curves.compositions import Composition
from episode_dsl.curves.cubics import Cubic, Point
from episode_dsl.curves.tails import Tail


@dataclass(frozen=True)
class Curve:
    composition: Composition
    points: tuple[Point, ...]
    cubics: tuple[Cubic, ...]
    tail: Tail | None
    xp: Arrays

    def value(self, time: Array) -> Array:
        return self._evaluate("value", time)

    def slope(self, time: Array) -> Array:
        return self._evaluate("slope", time)

    def curvature(self, time: Array) -> Array:
        return self._evaluate("curvature", time)

    def area(self, time: Array) -> Array:
        """The integral from the start to a finite time."""
        total = sum(cubic.area(self._within(cubic, time)) for cubic in self.cubics)
        return total + self.tail.area(self._into_tail(time), self.xp) if self.tail else total

    def take(self, index: Any) -> "Curve":
        """The batch indexed along its first axis. What all its curves share is left alone."""

        def pick(part: Any) -> Any:
            if isinstance(part, tuple):
                return tuple(map(pick, part))
            if is_dataclass(part) and not isinstance(part, type):
                return replace(
                    part, **{field.name: pick(getattr(part, field.name)) for field in fields(part)}
                )
            return part[index] if getattr(part, "ndim", 0) else part

        return replace(self, points=pick(self.points), cubics=pick(self.cubics), tail=pick(self.tail))

    def _within(self, cubic: Cubic, time: Array) -> Array:
        return self.xp.clip(time - cubic.start, self.xp.constant(0), cubic.width)

    def _into_tail(self, time: Array) -> Array:
        return self.xp.maximum(time - self.points[-1].time, self.xp.constant(0))

    def _evaluate(self, what: Literal["value", "slope", "curvature"], time: Array) -> Array:
        result = None
        for cubic in self.cubics:
            here = getattr(cubic, what)(self._within(cubic, time))
            result = here if result is None else self.xp.where(time > cubic.start, here, result)
        if self.tail:
            here = getattr(self.tail, what)(self._into_tail(time), self.xp)
            result = here if result is None else self.xp.where(time > self.points[-1].time, here, result)
        return result
