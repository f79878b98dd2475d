"""A 64-bit key per row that depends only on its values and a seed: the same on every machine and version."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from exai_bench.arrays import Floats
from exai_bench.data.cells import per_value

Keys = NDArray[np.uint64]


def row_keys(columns: Iterable[Floats | pa.Array], seed: int) -> Keys:
    keys = np.array([_text_key(str(seed))], dtype=np.uint64)
    for column in columns:
        if isinstance(column, np.ndarray):  # every NaN is the same, and so are 0.0 and -0.0
            bits = np.where(np.isnan(column), np.uint64(1), (column + 0.0).view(np.uint64))
        else:
            bits = per_value(column, _text_key, np.uint64)
        keys = mix(keys ^ bits)
    return keys


def mix(keys: Keys) -> Keys:
    """One step of SplitMix64: a one-to-one scramble."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _text_key(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")
