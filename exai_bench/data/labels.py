"""From labels as they are spelled to classes."""

import math
from collections import Counter

import numpy as np
import pyarrow as pa

from exai_bench.arrays import Ints
from exai_bench.data.cells import as_text, per_value
from exai_bench.data.known import Layout
from exai_bench.data.limits import MAX_CLASSES
from exai_bench.data.names import label_key, tidy
from exai_bench.data.spelling import SPREADSHEET_ERRORS, number
from exai_bench.errors import InputError

UNLABELLED = -1
BLANK = {"", "nan", "n/a", "?", "<na>", *SPREADSHEET_ERRORS}  # not "None", which names normal traffic


class Labels:
    """Gives each class a group number when it is first met; `classes` names and orders them at the end."""

    def __init__(self, column: str, layout: Layout | None) -> None:
        self.column, self.layout = column, layout
        self.groups: dict[str | float, int] = {
            name: group for group, name in enumerate(layout.classes if layout else ())
        }
        self.spellings: dict[str, int] = {}
        self.rows: Counter[str] = Counter()

    def read(self, cells: pa.ChunkedArray, file: str) -> Ints:
        text = as_text(cells)
        self.rows.update({each["values"]: each["counts"] for each in text.value_counts().to_pylist()})
        return per_value(text, lambda label: self._group(label, file), np.int64)

    def classes(self) -> dict[int, str]:
        """Names by group: a known set's in its own order, others sorted, each in its commonest spelling."""
        if self.layout:
            return dict(enumerate(self.layout.classes))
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
        if self.layout is None:
            if (value := number(label)) is not None and math.isfinite(value):
                return value
            return label_key(label)
        if family := self.layout.family(label):
            return family
        raise InputError(
            f"{file}: unknown {self.layout.title} label {label[:60]!r}. The classes are "
            f"{', '.join(self.layout.classes)}. To take the labels as they are, give {self.column!r} as the label."
        )
