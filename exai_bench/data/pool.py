"""A sample of a stream of rows, in bounded memory, that doesn't depend on their order."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from exai_bench.arrays import Bools, Ints
from exai_bench.data.hashing import Keys
from exai_bench.data.limits import MAX_CLASSES
from exai_bench.data.sampling import level, ranks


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


class Pool:
    """Keeps the distinct rows with the smallest keys in each class; over capacity, the largest classes give way."""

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
        """The sample so far, sorted by class and key."""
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
