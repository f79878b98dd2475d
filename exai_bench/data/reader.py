"""The labelled rows of a source's tables, batch by batch."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from exai_bench.arrays import Ints
from exai_bench.data.cells import as_text, per_value
from exai_bench.data.delimited import Delimited
from exai_bench.data.files import PARQUET, File
from exai_bench.data.labels import UNLABELLED, Labels
from exai_bench.data.names import match, tidy
from exai_bench.data.table import Table
from exai_bench.data.typed import Parquet
from exai_bench.errors import InputError
from exai_bench.progress import QUIET_SECONDS, log


def open_table(file: File) -> Table:
    return Parquet(file) if file.name.suffix in PARQUET else Delimited(file)


def labelled(
    tables: Sequence[Table], columns: Sequence[str], labels: Labels, counts: Counter[str]
) -> Iterator[tuple[Table, pa.Table, Ints]]:
    """Batches of these columns, each with its table and its rows' classes. None is empty, and there is at least one."""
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
