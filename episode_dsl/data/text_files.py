"""Delimited text: CSV, TSV and whitespace-separated NONMEM files."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from episode_dsl.data import limits
from episode_dsl.data.cells import looks_numeric
from episode_dsl.data.layout import Record, assemble, best_header, check_title, filled, is_comment
from episode_dsl.data.table import Sheet
from episode_dsl.data.wording import counted
from episode_dsl.language.diagnostics import EpisodeError, error
from episode_dsl.language.tree import FileOptions

_SEPARATORS = ("\t", ",", ";", "|", " ")
_SHARED_CELLS = 10_000
_LONGEST_SAMPLED_LINE = 200_000
_ENCODING_ADVICE = (
    'save it as UTF-8, or name its encoding in `data { }`: `encoding "cp1252"` for Excel on Windows, '
    '`encoding "utf-16"` for "Unicode text"'
)


def read_text(name: str, content: bytes, options: FileOptions, wanted: Collection[str]) -> Sheet:
    text = _decode(name, content, options.encoding)
    line_count = (text.count("\n") or text.count("\r")) - 1
    limits.check_size(name, line_count, 1)
    lines = io.StringIO(text, newline=None)
    separator, (header_line, header) = _find_header(name, lines, options, wanted)
    limits.check_size(name, line_count, len(header))

    lines.seek(0)
    body = islice(lines, header_line, None)
    sample = _sample(name, list(islice(body, limits.HEADER_SEARCH_LINES)), separator)
    width = _row_width(header, sample)
    lines.seek(0)
    cells: list[str] = []
    row_lines: list[int] = []
    shared: dict[str, str] = {}  # One object per distinct cell keeps large files small in memory.
    comments = 0
    for line, row in _records(name, islice(lines, header_line, None), separator, header_line):
        if len(row) == width:
            cells.extend(map(shared.setdefault, row, row))
            row_lines.append(line)
            if len(shared) > _SHARED_CELLS:
                shared.clear()
        elif not filled(row):
            continue
        elif _is_remark(row):
            comments += 1
        elif filled(row) == filled(header):
            cells.extend([*row, *[""] * width][:width])
            row_lines.append(line)
        else:
            raise _ragged(name, line, len(row), len(header), separator)

    limits.check_size(name, len(row_lines), width)
    grid = np.fromiter(cells, object, len(cells)).reshape(len(row_lines), width)
    header = [*header, *[""] * width][:width]
    named = _named_width(header)
    for column in range(named, width):
        for line, cell in zip(row_lines, grid[:, column], strict=True):
            if cell and looks_numeric(cell.strip()):
                raise _ragged(name, line, column + 1, named, separator)
    used = named if not filled(grid[:, named:].ravel().tolist()) else width
    return assemble(
        name,
        header[:used],
        grid[:, :used],
        np.array(row_lines, dtype=np.intp),
        wanted,
        separator=separator,
        comment_lines=comments,
    )


def _decode(name: str, content: bytes, encoding: str | None) -> str:
    try:
        text = content.decode(encoding or "utf-8-sig")
    except LookupError:
        raise error(f"`{encoding}` is not a text encoding", help=_ENCODING_ADVICE) from None
    except ValueError:
        raise error(f"{name} is not {encoding or 'UTF-8'} text", help=_ENCODING_ADVICE) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise error(f"line {line} of {name} holds a NUL character, which is not text", help=_ENCODING_ADVICE)
    return text


def _records(
    name: str, lines: Iterable[str], separator: str, end: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts. `end` lines came before."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    offset = end
    try:
        for row in reader:
            start, last = end + 1, offset + reader.line_num
            # A cell may span lines, but one that holds a whole row comes from a stray quotation mark.
            if last > start and any("\n" in cell and cell.count(separator) >= len(row) - 1 for cell in row):
                raise csv.Error
            end = last
            yield start, row
    except csv.Error:
        raise error(
            f"a cell that starts on line {end + 1} of {name} does not end",
            help="look for a quotation mark that is never closed",
        ) from None


def _sample(name: str, lines: list[str], separator: str) -> list[Record]:
    """Line by line, so that a quotation mark in a title cannot hide the header."""
    records: list[Record] = []
    for number, line in enumerate(lines):
        with suppress(EpisodeError):
            for start, row in _records(name, [line[:_LONGEST_SAMPLED_LINE]], separator, number):
                records.append((start, row[: limits.MAX_COLUMNS + 1]))
    return records


def _find_header(
    name: str, lines: io.StringIO, options: FileOptions, wanted: Collection[str]
) -> tuple[str, Record]:
    skipped = min((options.header or 1) - 1, limits.MAX_ROWS)
    top = list(islice(lines, skipped, skipped + (1 if options.header else limits.HEADER_SEARCH_LINES)))
    readings = []
    for separator in [options.separator] if options.separator else _SEPARATORS:
        if len(separator) != 1 or separator in '"\r\n':
            raise error(
                f"`{separator}` cannot separate cells", help='give one character, as in `separator ";"`'
            )
        records = _sample(name, top, separator)
        if best := best_header(records, wanted):
            score, header = best
            # Without evidence, as in a file of one column, a space does not separate.
            readings.append(((*score, separator != " " and len(header[1]) > 1), separator, header, records))
    if not readings:
        where = f"on line {options.header}" if options.header else f"in its first {len(top)} lines"
        raise error(f"{name} has no header {where}" if top or skipped else f"{name} is empty")
    # Where a real separator gives rows of one width, a space in `Subject ID` is part of a name.
    if any(score[1] for score, *_ in readings):
        readings = [reading for reading in readings if reading[1] != " " or reading[0][1]]
    _, separator, (line, cells), records = max(readings, key=lambda reading: reading[0])
    check_title(name, [record for record in records if record[0] < line], (line, cells))
    if len(cells) > 1 and cells[0] == "#" and separator == " ":  # `# ID TIME DV`
        below = [len(row) for number, row in records if number > line and not is_comment(row)]
        if len(cells) not in below:
            cells = [f"#{cells[1]}", *cells[2:]]
    return separator, (skipped + line, cells)


def _named_width(header: Iterable[object]) -> int:
    return max((position + 1 for position, cell in enumerate(header) if filled([cell])), default=1)


def _row_width(header: Iterable[object], sample: list[Record]) -> int:
    """Every row may end in a separator that the header lacks, or the other way round."""
    cells = list(header)
    rows = [row for _, row in sample if filled(row) and not is_comment(row)]
    for width, _ in Counter(map(len, rows)).most_common(1):
        beyond = any(filled(row[len(cells) :]) for row in rows)
        if width >= _named_width(cells) and not beyond:
            return width
    return len(cells)


def _is_remark(row: list[str]) -> bool:
    """A ragged row of numbers behind `C` or `#7` may be damaged data, so only prose or `#` is skipped."""
    if not is_comment(row):
        return False
    return row[0].lstrip().startswith("#") or sum(map(looks_numeric, filled(row))) < len(row) / 2


def _ragged(name: str, line: int, found: int, expected: int, separator: str) -> EpisodeError:
    advice = "give every row one cell per column, with `.` for a missing one; start a comment with `#`"
    if found > expected:
        advice = 'put text that holds the separator in "quotes"'
        if separator == ",":
            advice += '; decimal commas need quotes too, and `decimal ","` in `data { }`'
    return error(
        f"line {line} of {name} has {counted(found, 'cell')}, but the header has {expected}", help=advice
    )
