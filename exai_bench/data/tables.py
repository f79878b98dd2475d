"""The interface of a table, and the tables that store their columns' types: Parquet files and DataFrames."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from exai_bench.arrays import Floats
from exai_bench.data.cells import as_numbers, row_keys
from exai_bench.data.files import File
from exai_bench.data.names import column_names
from exai_bench.errors import InputError

MAX_COLUMNS = 5_000
BATCH_CELLS = 1_000_000


class Table(ABC):
    decimal: str | None = "."

    def __init__(self, name: str, header: Sequence[Hashable], dtypes: Sequence[Any] = ()) -> None:
        if len(header) > MAX_COLUMNS:
            raise InputError(f"{name} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}.")
        self.name = name
        self.columns = column_names(header)
        self.dtypes = dict(zip(self.columns, dtypes, strict=False))  # pandas types, if the table stores types
        self.spelled = {  # as pandas would show them
            column: raw if str(raw).strip() == column or not isinstance(raw, str) else column
            for column, raw in zip(self.columns, header, strict=True)
        }

    @property
    def batch_rows(self) -> int:
        return max(1, BATCH_CELLS // len(self.columns))

    @abstractmethod
    def batches(self, counts: Counter[str]) -> Iterator[pa.Table]:
        """Yield all rows, under the names in `columns`. Lines that are no rows are added to `counts`."""


class Parquet(Table):
    def __init__(self, file: File) -> None:
        self.file = file
        with self._open() as parquet:
            schema = parquet.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.stored = [name for name in schema.names if name not in index]
        dtypes = ["category" if pa.types.is_dictionary(schema.field(name).type) else None for name in self.stored]
        empty = schema.empty_table().select(self.stored).to_pandas(ignore_metadata=True)
        super().__init__(str(file), self.stored, [a or b for a, b in zip(dtypes, empty.dtypes, strict=True)])

    def batches(self, counts: Counter[str]) -> Iterator[pa.Table]:
        with self._open() as parquet:
            for batch in parquet.iter_batches(self.batch_rows, columns=self.stored, use_threads=False):
                yield pa.table(batch.columns, names=self.columns)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with self.file.open() as stream:
            try:
                yield pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
            except pa.ArrowException as error:
                raise InputError(f"{self.file} can't be read as Parquet: {error}") from error


class Frame(Table):
    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"{name} must be a pandas DataFrame, not {type(frame).__name__}.")
        if frame.empty:
            raise InputError(f"{name} is empty.")
        self.frame = frame
        super().__init__(name, list(frame.columns), [_dtype(column) for _, column in frame.items()])

    def batches(self, counts: Counter[str]) -> Iterator[pa.Table]:
        for start in range(0, len(self.frame), self.batch_rows):
            rows = self.frame.iloc[start : start + self.batch_rows]
            yield pa.table([_array(column) for _, column in rows.items()], names=self.columns)

    def digest(self) -> str:
        found = hashlib.sha256(repr([self.spelled, self.dtypes]).encode())
        for batch in self.batches(Counter()):
            found.update(row_keys(map(_hashable, batch.columns), seed=0).tobytes())
        return found.hexdigest()


def _hashable(cells: pa.ChunkedArray) -> Floats | pa.ChunkedArray:
    return cells if cells.type == pa.string() else as_numbers(cells, ".", "")


def _dtype(column: pd.Series) -> object:
    """Return the column's type or, for a column of Python objects, the type of what it holds."""
    if column.dtype != object:
        return column.dtype
    held = {
        "boolean": "bool",
        "integer": "int64",
        **dict.fromkeys(["floating", "mixed-integer-float", "decimal"], "float64"),
    }
    return held.get(pd.api.types.infer_dtype(column), "object")


def _array(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "biuf":
        return pa.array(column.to_numpy() if isinstance(column.dtype, pd.SparseDtype) else column, from_pandas=True)
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pa.array([None if missing else str(cell) for cell, missing in cells], pa.string())
