"""Cells, numbers and lists as they appear in messages."""

from collections.abc import Iterable
from fractions import Fraction

from episode_dsl.language.tree import Range

_SHOWN = 5
_LONGEST = 60


def number_text(value: float | Fraction) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def range_text(span: Range) -> str:
    return f"{number_text(span.low)} .. {'inf' if span.high is None else number_text(span.high)}"


def quoted(text: str) -> str:
    return f"`{text if len(text) <= _LONGEST else text[:_LONGEST] + '...'}`"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], shown: int = _SHOWN) -> str:
    every = list(items)
    rest = f" and {len(every) - shown:,} more" if len(every) > shown else ""
    return ", ".join(map(str, every[:shown])) + rest


def and_others(count: int, noun: str) -> str:
    """What follows the first of `count` cases."""
    return f" (and {counted(count - 1, 'more ' + noun)})" if count > 1 else ""
