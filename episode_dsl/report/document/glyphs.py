"""Text for the DejaVu fonts that come with matplotlib."""

from functools import cache
from pathlib import Path
from unicodedata import bidirectional

from matplotlib import get_data_path
from matplotlib.ft2font import FT2Font

from episode_dsl.language.diagnostics import printable

SANS, BOLD, MONO = "DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono"


def drawable(text: str, font: str = SANS) -> str:
    """A character that the font lacks, or that would be set in the wrong direction, becomes `<U+4F53>`."""
    text = printable(text)
    if text.isascii():
        return text
    return "".join(c if ord(c) in _repertoire(font) else f"<U+{ord(c):04X}>" for c in text)


def font_file(font: str) -> str:
    return str(Path(get_data_path(), "fonts", "ttf", f"{font}.ttf"))


@cache
def _repertoire(font: str) -> frozenset[int]:
    codes = FT2Font(font_file(font)).get_charmap()
    return frozenset(code for code in codes if code <= 0xFFFF and bidirectional(chr(code)) not in ("R", "AL"))
