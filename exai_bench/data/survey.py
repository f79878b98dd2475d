"""A first pass over columns that no layout describes, to see what they hold."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from exai_bench.arrays import Floats, Ints
from exai_bench.data.cells import as_text, per_value, plain_numbers
from exai_bench.data.hashing import mix
from exai_bench.data.labels import Labels
from exai_bench.data.names import tidy
from exai_bench.data.pool import Pool
from exai_bench.data.reader import labelled
from exai_bench.data.spelling import number
from exai_bench.data.table import Table

ROWS, CELLS = 100_000, 4_000_000  # at most, in the sample
MEASURE = re.compile(r"[$€£(]? ?[-+]?\d[\d.,' ]*(%|[$€£)-]|[kmg]i?b?|[kmg]?bps|b|bytes|[mµun]?s|sec|min|h)?", re.I)


@dataclass(frozen=True)
class Seen:
    """One column of the sample."""

    numbers: Floats  # NaN for a word or a missing value
    words: list[str]  # the distinct values that are no numbers
    word_cells: int
    codes: Ints  # equal for equal values

    @property
    def filled(self) -> int:
        return int((~np.isnan(self.numbers)).sum()) + self.word_cells

    @property
    def distinct(self) -> int:
        return int(self.codes.max()) + (self.filled == len(self.codes))

    @property
    def mostly_numbers(self) -> bool:
        """Whether the words are strays in a column of quantities."""
        share, numbers = self.word_cells / max(1, self.filled), self.distinct - len(self.words)
        return share <= 0.01 or numbers > (5 if share <= 0.1 else 50) * len(self.words)

    @property
    def measures(self) -> bool:
        """Whether the words are numbers with units, such as 12 ms."""
        return len(self.words) > 10 and all(MEASURE.fullmatch(word.strip()) for word in self.words)

    @property
    def boolean(self) -> bool:
        words = {word.strip().lower() for word in self.words}
        return 0 < self.word_cells == self.filled and words <= {"true", "false"}


@dataclass(frozen=True)
class Survey:
    columns: dict[str, Seen]
    groups: Ints
    classes: dict[int, str]  # by group
    rows_read: int


def survey(tables: Sequence[Table], columns: Sequence[str], labels: Labels) -> Survey:
    """Every row of a small table; of a large one, a random sample that spares the small classes."""
    pool, position = Pool(min(ROWS, CELLS // len(columns))), 0
    for _, batch, groups in labelled(tables, columns, labels, Counter()):
        keys = mix(np.arange(position, position + len(batch), dtype=np.uint64))
        position += len(batch)
        pool.add(pa.table([_comparable(column) for column in batch.columns], names=columns), keys, groups)
    rows = pool.rows()
    seen = {name: _seen(rows.cells[name], tables[0].decimal) for name in columns}
    return Survey(seen, rows.groups, labels.classes(), position)


def _comparable(cells: pa.ChunkedArray) -> pa.Array:
    """Text, as the files of one set may store a column in different types."""
    numeric = pa.types.is_integer(cells.type) or cells.type in (pa.float32(), pa.float64())
    return cells.cast(pa.string()) if numeric else as_text(cells)


def _seen(cells: pa.ChunkedArray, decimal: str | None) -> Seen:
    words: dict[str, int] = {}
    numbers, word = plain_numbers(cells, decimal), np.zeros(len(cells), dtype=np.int64)
    if numbers is None:
        values = {text or "": number(text or "", decimal or ".") for text in cells.unique().to_pylist()}
        for text in sorted(text for text, value in values.items() if value is None):
            words.setdefault(tidy(text), len(words) + 1)
        numbers = per_value(cells, values.get, np.float64)
        word = per_value(cells, lambda text: words.get(tidy(text), 0), np.int64)
    known = ~np.isnan(numbers)
    word[known] = len(words) + 1 + np.unique(numbers[known], return_inverse=True)[1]
    return Seen(numbers, list(words), int(((word > 0) & ~known).sum()), np.unique(word, return_inverse=True)[1])
