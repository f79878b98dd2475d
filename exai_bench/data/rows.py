"""Streaming the labelled rows of tables into a sample that fits in bounded memory."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from exai_bench.arrays import Bools, Ints
from exai_bench.data.cells import SPREADSHEET_ERRORS, Keys, as_text, number, per_value
from exai_bench.data.known import DatasetSpec
from exai_bench.data.names import label_key, match, tidy
from exai_bench.data.sampling import level, ranks
from exai_bench.data.tables import Table
from exai_bench.errors import InputError
from exai_bench.progress import QUIET_SECONDS, log

MAX_CLASSES = 200
MIN_CLASS_ROWS = 10  # a class with fewer distinct rows is left out
UNLABELLED = -1
BLANK = {"", "nan", "n/a", "?", "<na>", *SPREADSHEET_ERRORS}  # not "None", which names normal traffic


class Labels:
    """Maps labels, as they are spelled, to group numbers. `classes` names and orders the groups at the end."""

    def __init__(self, column: str, spec: DatasetSpec | None) -> None:
        self.column, self.spec = column, spec
        self.groups: dict[str | float, int] = {name: group for group, name in enumerate(spec.classes if spec else ())}
        self.spellings: dict[str, int] = {}
        self.rows: Counter[str] = Counter()

    def read(self, cells: pa.ChunkedArray, file: str) -> Ints:
        text = as_text(cells)
        self.rows.update({each["values"]: each["counts"] for each in text.value_counts().to_pylist()})
        return per_value(text, lambda label: self._group(label, file), np.int64)

    def classes(self) -> dict[int, str]:
        """Name each group. A published set has its own order; other classes are sorted, in their commonest spelling."""
        if self.spec:
            return dict(enumerate(self.spec.classes))
        by_use = sorted(self.spellings, key=lambda label: (-self.rows[label], label), reverse=True)
        names = {self.spellings[label]: tidy(label) for label in by_use}
        numeric = all(isinstance(key, float) for key in self.groups)
        order = sorted(self.groups, key=lambda key: key if numeric else names[self.groups[key]])
        return {self.groups[key]: names[self.groups[key]] for key in order}

    def _group(self, label: str, file: str) -> int:
        if tidy(label).lower() in BLANK:
            return UNLABELLED
        if "\n" in label.strip():
            raise InputError(f"{file}: the label {label[:60]!r} runs over several lines. Is a quote missing?")
        self.spellings[label] = self.groups.setdefault(self._key(label, file), len(self.groups))
        if len(self.groups) > MAX_CLASSES:
            raise InputError(
                f"{file}: the column {self.column!r} has more than {MAX_CLASSES} values, which is the limit for "
                "classes. Is it the label?"
            )
        return self.spellings[label]

    def _key(self, label: str, file: str) -> str | float:
        if self.spec is None:
            if (value := number(label)) is not None and math.isfinite(value):
                return value
            return label_key(label)
        if family := self.spec.family(label):
            return family
        raise InputError(
            f"{file}: unknown {self.spec.title} label {label[:60]!r}. The classes are "
            f"{', '.join(self.spec.classes)}. To take the labels as they are, give {self.column!r} as the label."
        )


def labelled(
    tables: Sequence[Table], columns: Sequence[str], labels: Labels, counts: Counter[str]
) -> Iterator[tuple[Table, pa.Table, Ints]]:
    """Yield one or more non-empty batches of these columns, each with its table and its rows' groups."""
    found, last = False, time.monotonic()
    for table in tables:
        label, *own = (match(name, table.columns) for name in (labels.column, *columns))
        for batch in table.batches(counts):
            groups = labels.read(batch[label], table.name)
            counts["rows read"] += len(batch)
            if (unlabelled := groups == UNLABELLED).any():
                blank = _blank_rows(batch.filter(unlabelled))
                counts.update({"blank rows": blank, "rows without a label": int(unlabelled.sum()) - blank})
                counts["rows read"] -= blank
                batch, groups = batch.filter(~unlabelled), groups[~unlabelled]
            if len(batch):
                found = True
                yield table, batch.select(own).rename_columns(columns), groups
            if time.monotonic() - last > QUIET_SECONDS:
                last = time.monotonic()
                log.info("reading %s: %s rows so far", table.name, f"{counts['rows read']:,}")
    if not found:
        raise InputError(f"{tables[0].name} has no rows with a label in the column {labels.column!r}.")


def _blank_rows(batch: pa.Table) -> int:
    filled = np.zeros(len(batch), dtype=bool)
    for column in batch.columns:
        if not filled.all():
            filled |= per_value(as_text(column), lambda text: bool(tidy(text)), bool)
    return int((~filled).sum())


@dataclass(frozen=True)
class Rows:
    cells: pa.Table
    keys: Keys
    groups: Ints  # the class
    copies: Ints  # how often the row was met

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, which: Ints | Bools) -> "Rows":
        rows = np.arange(len(self))[which]
        return Rows(self.cells.take(rows), self.keys[rows], self.groups[rows], self.copies[rows])


class Reservoir:
    """A sample that doesn't depend on the rows' order: the distinct rows with the smallest keys in each class.

    When it is over capacity, the largest classes are trimmed first.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.level = capacity  # the most rows that a class may keep
        self.cutoff = np.full(MAX_CLASSES, np.iinfo(np.uint64).max, dtype=np.uint64)
        self.parts: list[Rows] = []
        self.complete = True  # whether every distinct row is still here

    def add(self, cells: pa.Table, keys: Keys, groups: Ints) -> None:
        rows = Rows(cells, keys, groups, np.ones(len(keys), dtype=np.int64))
        wanted = keys <= self.cutoff[groups]
        self.complete &= bool(wanted.all())
        self.parts.append(rows if wanted.all() else rows[wanted])
        if sum(map(len, self.parts)) > 1.5 * self.capacity or len(self.parts) > 100:
            self.rows()

    def rows(self) -> Rows:
        """Return the sample so far, sorted by class and key."""
        cells = pa.concat_tables([part.cells for part in self.parts])
        keys, groups, copies = (
            np.concatenate([getattr(part, name) for part in self.parts]) for name in ("keys", "groups", "copies")
        )
        order = np.lexsort((keys, groups))
        keys, groups = keys[order], groups[order]
        first = np.flatnonzero(np.r_[True, (keys[1:] != keys[:-1]) | (groups[1:] != groups[:-1])])
        copies = np.add.reduceat(copies[order], first)
        self.level = min(self.level, level(np.bincount(groups[first]), self.capacity))
        rank = ranks(groups[first])
        last, stay = first[rank == self.level - 1], rank < self.level
        self.cutoff[groups[last]] = keys[last]
        self.complete &= bool(stay.all())
        kept = first[stay]
        self.parts = [Rows(cells.take(order[kept]), keys[kept], groups[kept], copies[stay])]
        return self.parts[0]
