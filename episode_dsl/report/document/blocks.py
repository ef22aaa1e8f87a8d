"""What a report is made of. Every string is plain text, which each renderer escapes in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Tone = Literal["plain", "strong", "code", "quiet", "good", "bad", "unsure"]

INK: dict[Tone, str] = {
    "plain": "#1c2330",
    "strong": "#1c2330",
    "code": "#1c2330",
    "quiet": "#5b6575",
    "good": "#17693a",
    "bad": "#b3261e",
    "unsure": "#8a5a00",
}
WASH: dict[Tone, str] = {"good": "#e5f4ea", "bad": "#fce9e7", "unsure": "#fdf3d8", "quiet": "#f2f4f7"}
RULE = "#ccd2db"

VERDICT_TONES: dict[str, Tone] = {
    "pass": "good",
    "proved": "good",
    "met": "good",
    "fail": "bad",
    "refuted": "bad",
    "missed": "bad",
    "unknown": "unsure",
    "not applicable": "quiet",
}


@dataclass(frozen=True)
class Text:
    """A paragraph, or one line of a table's cell."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Heading:
    text: str
    level: Literal[1, 2] = 1


@dataclass(frozen=True)
class Banner:
    headline: str
    text: str
    tone: Tone


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Listing:
    lines: Sequence[str]


Cell = str | Text | Sequence[str | Text]


@dataclass(frozen=True)
class Table:
    caption: str
    columns: dict[str, int]
    """Each column's heading, and its width in per cent."""
    rows: Sequence[Sequence[Cell]]

    @property
    def cells(self) -> list[list[list[Text]]]:
        return [[_lines(cell) for cell in row] for row in self.rows]


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes
    inches: tuple[float, float]

    def fitted(self, width: float, height: float) -> tuple[float, float]:
        scale = min(1, width / self.inches[0], height / self.inches[1])
        return self.inches[0] * scale, self.inches[1] * scale


@dataclass(frozen=True)
class Explorer:
    """Sliders that redraw the curve. Formats for paper leave it out."""

    data: dict[str, Any]


Block = Text | Heading | Banner | Bullets | Listing | Table | Picture | Explorer


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    footer: str
    blocks: Sequence[Block]


def _lines(cell: Cell) -> list[Text]:
    parts = [cell] if isinstance(cell, str | Text) else cell
    return [Text(part) if isinstance(part, str) else part for part in parts]
