"""What the checker concludes from evidence, or its refusal of it."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["proved", "refuted", "unknown", "not applicable"]
Method = Literal["construction", "shape", "search"]


class Rejected(Exception):
    """The evidence or the model file is malformed or incomplete, or does not show what it says."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Counterexample:
    """A subject of the domain. Each float means its shortest decimal; a level is given by its label."""

    features: dict[str, float | str]
    time: float | None = None
    value: float | None = None
    """The left side of the comparison that fails."""
    other: dict[str, float | str] | None = None
    """The second subject, for a claim about pairs."""
    other_value: float | None = None
    lacks: str | None = None
    """The quantity that this subject's curve does not have."""


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    bounds: tuple[float, float] | None
    margin: float | None
    method: Method
    counterexample: Counterexample | None
