"""What every kind of table offers: named columns, and rows in batches."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from exai_bench.data.limits import MAX_COLUMNS
from exai_bench.data.names import column_names
from exai_bench.errors import InputError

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
        """All rows, under the names in `columns`. Lines that are no rows are added to `counts`."""
