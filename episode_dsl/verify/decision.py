"""What the verifier says of one claim. Everything but `gap`, `ignored` and `boxes` is the checker's word."""

from dataclasses import dataclass
from typing import Any

from episode_dsl.checker.finding import Counterexample, Method, Verdict

__all__ = ["Counterexample", "Decision"]


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    bounds: tuple[float, float] | None
    """Encloses the left side of a single comparison or range over the claim's domain."""
    margin: float | None
    """The proven distance to the limit; negative when the limit is violated."""
    method: Method
    counterexample: Counterexample | None
    gap: str | None
    """What is left undecided, when the verdict is unknown."""
    ignored: tuple[str, ...]
    """The claim holds because the model makes no use of these features."""
    boxes: int
    evidence: dict[str, Any]
