"""A report while it is being written. Tables and figures are numbered as they come."""

from collections import Counter
from collections.abc import Sequence

from matplotlib.figure import Figure

from episode_dsl.report.document.blocks import Block, Cell, Heading, Picture, Table, Text, Tone
from episode_dsl.report.document.rasters import png_of


class Draft:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._counts = Counter[str]()

    def add(self, block: Block) -> None:
        self.blocks.append(block)

    def section(self, title: str) -> None:
        self._counts["subsection"] = 0
        self.add(Heading(f"{self._next('section')}. {title}"))

    def subsection(self, title: str) -> None:
        self.add(Heading(f"{self._counts['section']}.{self._next('subsection')} {title}", 2))

    def say(self, text: str, tone: Tone = "plain") -> None:
        self.add(Text(text, tone))

    def table(self, caption: str, columns: dict[str, int], rows: Sequence[Sequence[Cell]]) -> None:
        if rows:
            self.add(Table(f"Table {self._next('table')}. {caption}", columns, rows))

    def figure(self, figure: Figure, caption: str) -> None:
        width, height = map(float, figure.get_size_inches())
        self.add(Picture(f"Figure {self._next('figure')}. {caption}", png_of(figure), (width, height)))

    def _next(self, kind: str) -> int:
        self._counts[kind] += 1
        return self._counts[kind]
