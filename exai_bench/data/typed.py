"""Tables that store their columns' types: Parquet files and DataFrames."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from exai_bench.arrays import Floats
from exai_bench.data.cells import as_numbers
from exai_bench.data.files import File
from exai_bench.data.hashing import row_keys
from exai_bench.data.table import Table
from exai_bench.errors import InputError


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
    """The column's type, or for one of Python objects, the type of what it holds."""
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
