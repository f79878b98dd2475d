"""How a text table is laid out, as its first lines show."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from exai_bench.data.known import KNOWN
from exai_bench.data.names import tidy
from exai_bench.data.spelling import decimal_mark, number
from exai_bench.errors import InputError

DELIMITERS = "\t;|,"  # on a tie the first wins, as commas may be decimal marks
TITLE_LINES = 20  # this many like rows above the header are a table, not its title


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: list[str]
    skip: int  # the lines above the first row
    decimal: str | None  # None if the first lines don't tell


def sniff(lines: Sequence[str], name: str) -> Dialect:
    if not any(map(tidy, lines)):
        raise InputError(f"{name} is empty.")
    if lines[0].lstrip().lower().startswith(("<!doctype", "<html", "<?xml")):
        raise InputError(f"{name} is a web page, not a table. Did its download fail?")
    if any("\0" in line for line in lines):
        raise InputError(f"{name} is not a text table: it holds zero bytes. Save it as CSV in UTF-8.")
    delimiter = max(DELIMITERS, key=lambda each: _agreement(_records(lines, each)))
    records = _records(lines, delimiter)
    agreeing, width = _agreement(records)
    if not agreeing:
        raise InputError(f"{name} has no columns separated by commas, semicolons, tabs or bars.")
    start = _first_line(records, width)
    above = [line for line in lines[:start] if not line.startswith("#")]
    if any(_agreement(_records(above, each)) > (TITLE_LINES, 0) for each in DELIMITERS):
        raise InputError(f"{name} holds two tables: line {start + 1} has other columns or delimiters. Split it there.")
    first, *rows = (cells for line, cells in records.items() if line >= start)
    decimal = decimal_mark(zip_longest(*rows, fillvalue=""), delimiter)
    if not _is_data(first):
        header = first[:width] if not any(first[width:]) else first
        padding = [""] * (width - len(header)) if not any(any(row[len(header) :]) for row in rows) else []
        return Dialect(delimiter, header + padding, start + 1 + "".join(first).count("\n"), decimal)
    used = max(position + 1 for row in (first, *rows) for position, cell in enumerate(row[:width]) if cell)
    for layout in KNOWN.values():
        if len(layout.header) - used in (0, 1):
            return Dialect(delimiter, [*layout.header[:used], *[""] * (width - used)], start, decimal)
    raise InputError(f"{name} has no header: line {start + 1} holds numbers. Add a line that names the columns.")


def _records(lines: Sequence[str], delimiter: str) -> dict[int, list[str]]:
    """The rows with two or more filled cells, by the number of lines above them."""
    records, line = {}, 0
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        for cells in reader:
            if _filled(cells) > 1:
                records[line] = cells
            line = reader.line_num
    except csv.Error:  # a quote that never closes, under this delimiter
        pass
    return records


def _agreement(records: dict[int, list[str]]) -> tuple[int, int]:
    """How many rows have the commonest width, and that width."""
    return max(((count, width) for width, count in Counter(map(len, records.values())).items()), default=(0, 0))


def _first_line(records: dict[int, list[str]], width: int) -> int:
    """Spreadsheets pad titles to the table's width, so the table starts at the first line that is mostly filled.

    Above a narrow table a title may be so too. It gives way to a fuller line of names right above the numbers.
    """
    filled = {line: _filled(cells) for line, cells in records.items() if len(cells) == width}
    typical = sorted(filled.values())[len(filled) // 2]
    lines = [line for line, cells in records.items() if _filled(cells) > typical / 2 and not _remark(cells, width)]
    for line, below in pairwise(lines[:TITLE_LINES]):
        fullest = line in filled and all(filled.get(above, 0) < filled[line] for above in lines if above < line)
        if fullest and not _numbers(records[line]) and _numbers(records[below]):
            return line
    return lines[0]


def _numbers(cells: Sequence[str]) -> list[float]:
    return [value for cell in cells if cell.strip() and (value := number(cell)) is not None]


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _remark(cells: Sequence[str], width: int) -> bool:
    return cells[0].startswith("#") and len(cells) != width


def _is_data(cells: Sequence[str]) -> bool:
    numbers = _numbers(cells)
    counted = len(numbers) > 1 and numbers == list(range(len(numbers)))  # pandas names columns 0, 1, 2, ...
    return len(numbers) >= _filled(cells) / 2 and not counted
