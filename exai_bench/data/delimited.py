"""CSV and TSV files, streamed as batches of text cells."""

import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import TextIO

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from exai_bench.data.dialect import DELIMITERS, sniff
from exai_bench.data.files import File
from exai_bench.data.limits import MAX_LINE
from exai_bench.data.names import column_names, plain, tidy
from exai_bench.data.table import Table
from exai_bench.errors import InputError

BLOCK = 4_000_000  # characters in a batch
HEAD_LINES = 200
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


class Delimited(Table):
    def __init__(self, file: File) -> None:
        self.file = file
        with file.open() as stream:
            blocks = iter(lambda: stream.read(1 << 16) + stream.readline(1 << 16), b"")
            telling = next((block for block in blocks if not block.isascii()), b"")
        self.encoding = chardet.detect(telling, include_encodings=ENCODINGS, no_match_encoding="utf-8")["encoding"]
        with self._text() as text:
            self.dialect = sniff(list(islice(iter(partial(self._line, text), ""), HEAD_LINES)), str(file))
        self.decimal = self.dialect.decimal
        super().__init__(str(file), self.dialect.header)

    def batches(self, counts: Counter[str]) -> Iterator[pa.Table]:
        with self._text() as text:
            for _ in range(self.dialect.skip):
                text.readline()
            line = self.dialect.skip
            while block := self._block(text):
                yield self._without_headers(self._parse(block, line, counts), counts)
                line += block.count("\n")

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        with self.file.open() as stream:
            yield io.TextIOWrapper(stream, self.encoding, errors="replace")

    def _line(self, text: TextIO) -> str:
        if len(line := text.readline(MAX_LINE + 1)) > MAX_LINE:
            raise InputError(f"{self.file} has a line of over {MAX_LINE:,} characters, which is the limit.")
        return line

    def _block(self, text: TextIO) -> str:
        """Whole lines, and so whole rows: a quoted cell may hold line breaks."""
        parts = [text.read(BLOCK), self._line(text)]
        quotes, extra = sum(part.count('"') for part in parts if '"' in part), 0
        while quotes % 2 and extra < MAX_LINE and (line := self._line(text)):
            parts.append(line)
            quotes, extra = quotes + line.count('"'), extra + len(line)
        return "".join(parts)

    def _parse(self, block: str, lines_above: int, counts: Counter[str]) -> pa.Table:
        ragged: list[csv.InvalidRow] = []

        def judge(row: csv.InvalidRow) -> str:
            if not tidy(row.text.replace(self.dialect.delimiter, "")):
                counts["blank rows"] += 1
            elif "\n" not in row.text and (row.text.startswith("#") or not self._has_cells(row)):
                counts["lines of text"] += 1
            elif self._is_header(row.text.split(self.dialect.delimiter)):
                counts["repeated headers"] += 1
            else:
                ragged.append(row)
                return "error"
            return "skip"

        data = block.encode() + b"\n"
        try:
            return csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=self.columns),
                csv.ParseOptions(delimiter=self.dialect.delimiter, newlines_in_values=True, invalid_row_handler=judge),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(self.columns, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid as error:
            if not ragged:
                raise InputError(f"{self.file} can't be read: {error}") from error
            row = ragged[0]
            line = lines_above + 1 + block.count("\n", 0, f"\n{block}\n".find(f"\n{row.text}\n"))
            raise InputError(
                f"{self.file}, line {line:,}: {row.actual_columns} cells, where the header has {len(self.columns)}. "
                f"Is the file cut short, or a quote missing? The line starts {row.text[:60]!r}."
            ) from error

    def _has_cells(self, row: csv.InvalidRow) -> bool:
        """Whether the line is a row under our delimiter, or under that of another file that was joined on."""
        return row.actual_columns > 1 or any(row.text.count(each) >= len(self.columns) - 1 for each in DELIMITERS)

    def _without_headers(self, batch: pa.Table, counts: Counter[str]) -> pa.Table:
        """Files that were joined have headers in the middle."""
        names = pa.array([name.strip().lower() for name in self.dialect.header if name.strip()])
        named = [column for column, name in zip(batch.columns, self.dialect.header, strict=True) if name.strip()]
        suspect = np.ones(len(batch), dtype=bool)
        for cells in named[-2:]:
            suspect &= pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), names).to_numpy()
        for row in np.flatnonzero(suspect):
            suspect[row] = self._is_header([column[row].as_py() or "" for column in batch.columns])
        counts["repeated headers"] += int(suspect.sum())
        return batch.filter(~suspect) if suspect.any() else batch

    def _is_header(self, cells: list[str]) -> bool:
        found, own = ([plain(n) for n in names if "Unnamed" not in n] for names in (column_names(cells), self.columns))
        if found != own and len(set(found) & set(own)) > len(own) / 2:
            raise InputError(
                f"{self.file} has a second header with other columns, or in another order. Split it there."
            )
        return found == own
