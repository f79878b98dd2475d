"""Recognising the columns that must not be features, from a profile of what each column holds.

A model that learns an identifier of a row, host or moment learns the capture, not the attack. One that is given a
second label learns nothing. A feature that merely predicts the label well is neither.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from exai_bench.arrays import Floats, Ints
from exai_bench.data.cells import as_text, mix, number, per_value, plain_numbers
from exai_bench.data.names import loose, tidy
from exai_bench.data.rows import MIN_CLASS_ROWS, Labels, Reservoir, labelled
from exai_bench.data.tables import Table

ROWS, CELLS = 100_000, 4_000_000  # at most, in the sample
MEASURE = re.compile(r"[$€£(]? ?[-+]?\d[\d.,' ]*(%|[$€£)-]|[kmg]i?b?|[kmg]?bps|b|bytes|[mµun]?s|sec|min|h)?", re.I)
SIDE = "(src|source|dst|dest|destination|orig|resp|client|server|remote|local|external)"
NAMES = {  # matched against the whole name, reduced to its letters and digits
    "a row number": r"unnamed\d+|id|index|idx|no|seq|row(id|no|num|number)?|indexlevel\d+",
    "a flow id": r"(flow|session|conn|connection|record|event|pkseq)id|g?u?uid",
    "an address": rf"(ipv?[46]?|eth)?{SIDE}(ip(v[46])?|mac|addr|address)(addr|address)?|ip(src|dst|addr|address)?"
    r"|[sd]addr|id(orig|resp)h",
    "a source port": r"(l4|tcp|udp)?(src|source|orig|client)(port|pt)|sport|idorigp",
    "a timestamp": r"\w*timestamp|date|datetime|[sl]time|(first|last)(switched|seen)|(start|end)(time|date)"
    r"|flow(start|end)(sec|(milli|micro)?seconds)",
    "a running counter": r"total(flows|pkts|bytes)exp",
    "a list of values": r"\w+secondbytes",
}
VALUES = {  # matched against whole cells
    "an address": r"\d{1,3}(\.\d{1,3}){3}([:/]\d+)?|([\da-f]{2}[:-]){5}[\da-f]{2}|(?=.*(::|(:.*){7}))[\da-f:.]+",
    "a flow id": r".*\d{1,3}(\.\d{1,3}){3}.+\d{1,3}(\.\d{1,3}){3}.*",
    "a timestamp": r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[a-z]{3})[-/. ]\d{2,4}|[a-z]{3} \d\d?,? \d{4})"
    r"([ t,].*)?|\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?",
    "a list of values": r"[\[({].*[\])}]|[\d.]*(,[\d.]*){2,}",
}
# 1998 to 2039: as seconds, milli-, micro- and nanoseconds since 1970, and as a spreadsheet's days
EPOCHS = [*((9e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)), (36_000, 51_000)]
ENOUGH = 30  # rows, before distinct values mean anything
LABEL_NAME = re.compile(
    r"\w*labels?\w*|y|(is|binary|multi|sub)?(attack|class|category|target|alert|anomaly|malicious|malware|intrusion"
    r"|threat|benign|normal)(cat|category|class|type|name|family|id|code|flag|num|number|map|enc|encoded|binary)*"
    r"|groundtruth|verdict|outcome|pred(icted|iction)?"
)
NORMAL = {"normal", "normalflow", "normaltraffic", "benign", "none", "legitimate", "0", "00", "false"}
NEARLY = 0.9  # the share of guessing errors that a column named like a label must remove


@dataclass(frozen=True)
class ColumnProfile:
    """What one column holds in the sampled rows."""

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
class TableProfile:
    columns: dict[str, ColumnProfile]
    groups: Ints
    classes: dict[int, str]  # by group
    rows_read: int


def profile_table(tables: Sequence[Table], columns: Sequence[str], labels: Labels) -> TableProfile:
    """Profile the columns on every row of a small table, or on a random sample that keeps the small classes whole."""
    reservoir, position = Reservoir(min(ROWS, CELLS // len(columns))), 0
    for _, batch, groups in labelled(tables, columns, labels, Counter()):
        keys = mix(np.arange(position, position + len(batch), dtype=np.uint64))
        position += len(batch)
        reservoir.add(pa.table([_comparable(column) for column in batch.columns], names=columns), keys, groups)
    rows = reservoir.rows()
    seen = {name: _profile_column(rows.cells[name], tables[0].decimal) for name in columns}
    return TableProfile(seen, rows.groups, labels.classes(), position)


def _comparable(cells: pa.ChunkedArray) -> pa.Array:
    """Convert a column to text, as the files of one set may store a column in different types."""
    numeric = pa.types.is_integer(cells.type) or cells.type in (pa.float32(), pa.float64())
    return cells.cast(pa.string()) if numeric else as_text(cells)


def _profile_column(cells: pa.ChunkedArray, decimal: str | None) -> ColumnProfile:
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
    return ColumnProfile(
        numbers, list(words), int(((word > 0) & ~known).sum()), np.unique(word, return_inverse=True)[1]
    )


def identifier_by_name(column: str) -> str | None:
    return next((reason for reason, pattern in NAMES.items() if re.fullmatch(pattern, loose(column))), None)


def identifier_by_values(column: str, seen: ColumnProfile, rows_read: int) -> str | None:
    distinct = seen.distinct / max(seen.filled, ENOUGH)
    if distinct > 0.5 and re.search(r"(?i:[\W_]id)$|[a-z]I[dD]$", column):
        return "an id"
    if seen.words:
        if seen.mostly_numbers:
            return None
        words = seen.words[:: max(1, len(seen.words) // 200)]
        for reason, pattern in VALUES.items():
            if np.mean([bool(re.fullmatch(pattern, word[:200].strip().lower())) for word in words]) >= 0.8:
                return reason
        return "text that differs in nearly every row" if distinct > 0.9 and not seen.measures else None
    values = seen.numbers[np.isfinite(seen.numbers)]
    if len(values) < ENOUGH:
        return None
    low, high = values.min(), values.max()
    timely = re.search(r"time|date|epoch|(^|[\W_])(ts|at|start|end|first|last)($|[\W_])", column, re.IGNORECASE)
    if timely and any(first < low < high < last for first, last in EPOCHS):
        return "a timestamp"
    if distinct == 1 and (values == np.rint(values)).all() and high - low < 1.1 * rows_read:
        return "a row number"
    return None


def leak(column: str, label: str, sample: TableProfile) -> str | None:
    """Say why the column is a second label, if it is one."""
    if not (rows := _telling_rows(column, sample)):
        return None
    (codes, groups), sizes = rows, np.bincount(sample.groups)
    follows, decides = _explained(codes, groups), _explained(groups, codes)
    normal = groups == max(np.unique(groups), key=lambda group: (loose(sample.classes[group]) in NORMAL, sizes[group]))
    # Coarser and finer labels alike have one value for normal traffic, which no attack has.
    marks_normal = np.array_equal(codes == codes[normal][0], normal)
    if marks_normal and follows == 1:
        return "gives the label away: it has one value per class"
    if marks_normal and decides == 1 and sample.columns[column].words:
        return "gives the label away: each of its values belongs to one class"
    derived = re.match(rf"{re.escape(label)}[\W_]", column, re.IGNORECASE)  # such as a one-hot column of the label
    if (derived or LABEL_NAME.fullmatch(loose(column))) and max(follows, decides) >= NEARLY:
        return "a second label"
    return None


def names_the_class(column: str, sample: TableProfile) -> bool:
    """Tell whether the column is text that settles the class. It may be a file's name or a very good feature."""
    if not (sample.columns[column].words and (rows := _telling_rows(column, sample))):
        return False
    codes, groups = rows
    return _explained(groups, codes) == 1


def _telling_rows(column: str, sample: TableProfile) -> tuple[Ints, Ints] | None:
    """Return the values and classes of the rows whose class is large enough, or None if they can't show a leak."""
    large = np.bincount(sample.groups)[sample.groups] >= MIN_CLASS_ROWS
    codes, groups = sample.columns[column].codes[large], sample.groups[large]
    return (codes, groups) if len(np.unique(groups)) > 1 and 1 < len(np.unique(codes)) <= len(codes) / 5 else None


def _explained(target: Ints, given: Ints) -> float:
    """Return Goodman and Kruskal's lambda: the share of errors in guessing `target` that `given` removes."""
    width = target.max() + 1
    pairs, counts = np.unique(given * width + target, return_counts=True)
    best = np.zeros(given.max() + 1, dtype=np.int64)
    np.maximum.at(best, pairs // width, counts)
    blind = np.bincount(target).max()
    return float((best.sum() - blind) / (len(target) - blind))
