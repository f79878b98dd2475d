"""Streaming a source's tables into samples of distinct rows."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from exai_bench.arrays import Floats
from exai_bench.data.cells import as_numbers, as_text, per_value
from exai_bench.data.frames import MISSING
from exai_bench.data.hashing import Keys, row_keys
from exai_bench.data.labels import Labels
from exai_bench.data.names import plain, tidy
from exai_bench.data.plan import Kind, Plan
from exai_bench.data.pool import Pool, Rows
from exai_bench.data.reader import labelled
from exai_bench.data.spelling import number
from exai_bench.data.table import Table
from exai_bench.errors import InputError

POOL_ROWS, POOL_CELLS = 250_000, 20_000_000  # the sample's size, unless the profile needs more


class Collector:
    def __init__(self, plan: Plan, needed: int, seed: int, verbatim: bool) -> None:
        self.plan, self.seed = plan, seed
        self.verbatim = verbatim  # a fitted model knows its categories as they are spelled
        self.capacity = max(needed, min(POOL_ROWS, POOL_CELLS // len(plan.kinds)))
        self.labels = Labels(plan.label, plan.layout)
        self.counts: Counter[str] = Counter()
        self.complete = True  # whether the samples hold every distinct row

    def collect(self, train: Sequence[Table], test: Sequence[Table]) -> tuple[Rows, Rows | None]:
        """The test rows are read first, so that they can be compared with every training row, sampled or not."""
        if not test:
            return self._sample(train, np.empty(0, dtype=np.uint64))[0], None
        held_out, _ = self._sample(test, np.empty(0, dtype=np.uint64))
        rows, met = self._sample(train, np.unique(held_out.keys))
        shared = np.isin(held_out.keys, met)
        self.counts["test rows also in training"] += int(shared.sum())
        return rows, held_out[~shared]

    def _sample(self, tables: Sequence[Table], watched: Keys) -> tuple[Rows, Keys]:
        """A sample, and those of the sorted `watched` keys that some row had."""
        pool, met = Pool(self.capacity), np.zeros(len(watched), dtype=bool)
        by_name = sorted(self.plan.kinds, key=lambda name: (plain(name), name))
        for table, batch, groups in labelled(tables, list(self.plan.kinds), self.labels, self.counts):
            columns = {name: self._read(batch, name, kind, table) for name, kind in self.plan.kinds.items()}
            keys = row_keys((columns[name] for name in by_name), self.seed)
            pool.add(pa.table(columns), keys, groups)
            if len(watched):
                nearest = np.searchsorted(watched, keys).clip(max=len(watched) - 1)
                met[nearest[watched[nearest] == keys]] = True
        rows = pool.rows()
        self.counts["duplicate rows"] += int(rows.copies.sum()) - len(rows)
        self.complete &= pool.complete
        return rows, watched[met]

    def _read(self, batch: pa.Table, name: str, kind: Kind, table: Table) -> Floats | pa.Array:
        where = f"{table.name}, column {name!r}"
        if kind == "number":
            return as_numbers(batch[name], table.decimal, where)

        def category(text: str) -> str:
            if kind == "text":
                return MISSING if not tidy(text) else text if self.verbatim else tidy(text)
            if (truth := tidy(text).capitalize()) in ("False", "True"):
                return truth
            if (value := number(text)) is None or not math.isnan(value):
                raise InputError(f"{where}: {text[:60]!r} is neither true nor false.")
            return MISSING

        return pa.array(per_value(as_text(batch[name]), category, object), pa.string())
