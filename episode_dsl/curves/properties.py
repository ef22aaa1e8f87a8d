"""Raw parameters read through their links and scales."""

from collections.abc import Mapping
from dataclasses import dataclass

from episode_dsl.curves.arrays import Array, Arrays
from episode_dsl.curves.form import Form
from episode_dsl.curves.links import Share, bound


@dataclass(frozen=True)
class Properties:
    form: Form
    raw: Mapping[str, Array]
    xp: Arrays

    def positive(self, name: str) -> Array:
        if self.form.parameters[name] == "positive":
            return self.raw[name]
        return self.xp.exp(bound(self.raw[name], self.xp))

    def share(self, name: str) -> Share:
        return Share.from_odds(self.positive(name))

    def duration(self, name: str) -> Array:
        return self.xp.constant(self.form.time_scale) * self.positive(name)

    def height(self, name: str) -> Array:
        return self.xp.constant(self.form.value_scale) * self.positive(name)

    def level(self, name: str) -> Array:
        return (
            self.xp.constant(self.form.value_offset)
            + self.xp.constant(self.form.value_scale) * self.raw[name]
        )

    def rate(self, name: str) -> Array:
        """From a half-life or a doubling time."""
        return self.xp.log1p(self.xp.constant(1)) / self.duration(name)
