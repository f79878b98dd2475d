"""A batch's column as numbers or as text."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from exai_bench.arrays import Floats
from exai_bench.data.spelling import number, readings
from exai_bench.errors import InputError


def as_text(cells: pa.ChunkedArray) -> pa.Array:
    """Each value as Python prints it; missing ones stay missing."""
    cells = _single(cells)
    if cells.type in (pa.string(), pa.large_string()):
        return cells.cast(pa.string())
    return pa.array([None if cell is None or cell != cell else str(cell) for cell in cells.to_pylist()], pa.string())


def as_numbers(cells: pa.ChunkedArray, decimal: str | None, where: str) -> Floats:
    """Correctly rounded values, with NaN for missing cells."""
    if (values := plain_numbers(cells, decimal)) is not None:
        return values

    def read(text: str) -> float:
        if (value := number(text, decimal)) is not None:
            return value
        if readings(text):
            raise InputError(
                f"{where}: in {text!r}, the mark may be a decimal or a thousands separator, and the file's first "
                "lines don't tell. Save the file with commas between cells and decimal points."
            )
        raise InputError(
            f"{where}: {text[:60]!r} is not a number. Correct the cell, leave the column out with drop, or, in a "
            "table of your own, name it in keep to read its values as categories."
        )

    return per_value(as_text(cells), read, np.float64)


def plain_numbers(cells: pa.ChunkedArray, decimal: str | None) -> Floats | None:
    """The fast way, for a column in which every cell is a plainly spelled number."""
    cells = _single(cells)
    if cells.type == pa.string() and len(cells):
        if decimal != ".":
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", "." if decimal else ",")
        if (cells[0].as_py() or "").startswith(" "):
            cells = pc.ascii_trim_whitespace(cells)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return None


def per_value(text: pa.Array, function: Callable[[str], object], dtype: DTypeLike) -> NDArray[Any]:
    """`function` of every cell, called once per distinct value. A missing cell is the empty text."""
    coded = _single(text).fill_null("").dictionary_encode()
    return np.array([function(value) for value in coded.dictionary.to_pylist()], dtype=dtype)[coded.indices.to_numpy()]


def _single(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
