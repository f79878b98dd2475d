"""CSV in which a spreadsheet reads numbers as numbers, and text as text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from exai_bench.report.document import Table, marked

NOT_TAKEN_AS_TEXT = re.compile(r"\s*[=+\-@]|[\t\r]|[\s$€£(.]*\d[\d\s.,/:%)eE+\-]*$|(true|false)$", re.IGNORECASE)


def of_rows(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Text that would be read as a formula, number or date gets a leading apostrophe."""
    content = io.StringIO()
    csv.writer(content).writerows(
        [f"'{entry}" if isinstance(entry, str) and NOT_TAKEN_AS_TEXT.match(entry) else entry for entry in row]
        for row in (columns, *rows)
    )
    return content.getvalue()


def of_table(table: Table) -> str:
    """A column's remarks get a column of their own."""
    columns: list[list[object]] = []
    for name, entries in zip(table.columns, zip(*table.rows, strict=True), strict=True):
        marks = [marked(entry) for entry in entries]
        columns.append([name, *(mark.value for mark in marks)])
        if any(mark.note for mark in marks):
            columns.append([f"{name}: note", *(mark.note for mark in marks)])
    header, *rows = zip(*columns, strict=True)
    return of_rows(header, rows)
