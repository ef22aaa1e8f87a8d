"""Figures as PNG images."""

from collections.abc import Iterator
from functools import partial
from io import BytesIO

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, Formatter, FuncFormatter
from PIL import Image

from episode_dsl.report.document.glyphs import drawable
from episode_dsl.report.document.panels import shortened
from episode_dsl.report.plotting import style

DOTS_PER_INCH = 160


@style()
def png_of(figure: Figure) -> bytes:
    """Twice as quick as `savefig`, which builds hidden ticks, draws twice and compresses hard."""
    for text in _texts(figure):
        text.set_text(_spelled(text.get_text()))
    for axes in figure.axes:
        _spell_ticks(axes)
    figure.set_dpi(DOTS_PER_INCH)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    file = BytesIO()
    Image.frombytes("RGBA", size, pixels).convert("RGB").save(file, "png", compress_level=2)
    return file.getvalue()


def _texts(figure: Figure) -> Iterator[Text]:
    yield from figure.texts
    legends = [*figure.legends]
    for axes in figure.axes:
        yield from (child for child in axes.get_children() if isinstance(child, Text))
        yield from (axes.xaxis.label, axes.yaxis.label)
        legends += filter(None, [axes.get_legend()])
    yield from (text for legend in legends for text in legend.get_texts())


def _spell_ticks(axes: Axes) -> None:
    """Ticks that are labelled with names take their text from a formatter, when they are drawn."""
    for axis in (axes.xaxis, axes.yaxis):
        if isinstance(named := axis.get_major_formatter(), FixedFormatter | FuncFormatter):
            axis.set_major_formatter(FuncFormatter(partial(_spelled_tick, named)))


def _spelled_tick(named: Formatter, value: float, position: int) -> str:
    return _spelled(named(value, position), 17)


def _spelled(text: str, room: int = 90) -> str:
    """Spelling out may lengthen a line to `room` characters, and no further, so that the layout still fits."""
    return "\n".join(shortened(drawable(line), max(len(line), room)) for line in text.split("\n"))
