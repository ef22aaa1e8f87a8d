"""The ten motifs: a sign of slope, a sign of curvature, and how the motif ends."""

from enum import StrEnum


class Motif(StrEnum):
    RISE_CONVEX = "++b"
    RISE_CONCAVE = "+-b"
    FALL_CONVEX = "-+b"
    FALL_CONCAVE = "--b"
    GROWTH = "++u"
    SLOWING_RISE = "+-u"
    SLOWING_FALL = "-+u"
    PLUNGE = "--u"
    PLATEAU = "+-h"
    DECAY = "-+h"

    @property
    def direction(self) -> int:
        return 1 if self[0] == "+" else -1

    @property
    def curvature(self) -> int:
        return 1 if self[1] == "+" else -1

    @property
    def steepens(self) -> bool:
        return self.direction == self.curvature

    @property
    def is_bounded(self) -> bool:
        return self[2] == "b"

    @property
    def has_asymptote(self) -> bool:
        return self[2] == "h"

    def can_precede(self, following: "Motif") -> bool:
        """Whether a twice differentiable curve can pass from this motif to the next."""
        if not self.is_bounded:
            return False
        if self.direction == following.direction:
            return self.curvature != following.curvature
        # The slope can only pass through 0 at the end of a motif that flattens.
        return not self.steepens and self.curvature == following.curvature
