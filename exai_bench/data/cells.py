"""Reading cells: numbers as people spell them, a column as numbers or text, and a hash of each row's values."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from exai_bench.arrays import Floats
from exai_bench.data.names import tidy
from exai_bench.errors import InputError

NO_VALUE = {"", "-", "--", "–", "—", "?", "na", "n/a", "nan", "null", "none", "<na>", "\\n"}
SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
INFINITE = re.compile(r"[+-]?(inf|infinity|∞)")
NEGATIVE = re.compile(r"^\((\d[\d.,]*)\)$|^(\d[\d.,]*)-$")  # as in accounts
SPELLINGS = {  # by decimal mark
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other} '’]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?", re.ASCII
    )
    for mark, other in (".,", ",.")
}
Keys = NDArray[np.uint64]


def readings(text: str) -> dict[str, float]:
    """Return the cell's value under each decimal mark that it allows: none for text, and NaN for a missing value."""
    text = tidy(text).lower().replace("−", "-")
    if text in NO_VALUE or text in SPREADSHEET_ERRORS:
        return dict.fromkeys(SPELLINGS, math.nan)
    text = NEGATIVE.sub(r"-\1\2", text)
    if INFINITE.fullmatch(text):
        return dict.fromkeys(SPELLINGS, -math.inf if text[0] == "-" else math.inf)
    return {
        mark: float(re.sub(rf"[^\de+\-{mark}]", "", text).replace(",", "."))
        for mark, pattern in SPELLINGS.items()
        if pattern.fullmatch(text)
    }


def number(text: str, mark: str | None = ".") -> float | None:
    """Return the cell's value, or None for text and for the likes of 1,234 if the decimal mark is unknown."""
    found = readings(text)
    if mark in found:
        return found[mark]
    values = list(found.values())
    return values[0] if len(set(map(repr, values))) == 1 else None


def decimal_mark(columns: Iterable[Sequence[str]], delimiter: str) -> str | None:
    """Return the decimal mark that the numeric columns show, or else the one that the delimiter implies."""
    shown: set[str] = set()
    commas = False
    for column in columns:
        cells = {cell: readings(cell) for cell in set(column)}
        if all(cells.values()):
            shown.update(*(found for found in cells.values() if len(found) == 1))
            commas |= any("," in cell for cell in cells)
    if len(shown) == 1:
        return shown.pop()
    return "." if delimiter == "," or (delimiter != ";" and not commas) else None


def as_text(cells: pa.ChunkedArray) -> pa.Array:
    """Spell each value as Python prints it. Missing ones stay missing."""
    cells = _single(cells)
    if cells.type in (pa.string(), pa.large_string()):
        return cells.cast(pa.string())
    return pa.array([None if cell is None or cell != cell else str(cell) for cell in cells.to_pylist()], pa.string())


def as_numbers(cells: pa.ChunkedArray, decimal: str | None, where: str) -> Floats:
    """Parse a column into correctly rounded values, with NaN for missing cells."""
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
    """Parse a column quickly if every cell is a plainly spelled number, and otherwise return None."""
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
    """Apply `function` to every cell, calling it once per distinct value. A missing cell is the empty text."""
    coded = _single(text).fill_null("").dictionary_encode()
    return np.array([function(value) for value in coded.dictionary.to_pylist()], dtype=dtype)[coded.indices.to_numpy()]


def _single(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def row_keys(columns: Iterable[Floats | pa.Array], seed: int) -> Keys:
    """Hash each row to 64 bits. A key depends only on the values and the seed, on any machine and version."""
    keys = np.array([_text_key(str(seed))], dtype=np.uint64)
    for column in columns:
        if isinstance(column, np.ndarray):  # every NaN is the same, and so are 0.0 and -0.0
            bits = np.where(np.isnan(column), np.uint64(1), (column + 0.0).view(np.uint64))
        else:
            bits = per_value(column, _text_key, np.uint64)
        keys = mix(keys ^ bits)
    return keys


def mix(keys: Keys) -> Keys:
    """Scramble the keys one-to-one, with one step of SplitMix64."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _text_key(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")
