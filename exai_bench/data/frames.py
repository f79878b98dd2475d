"""From coded columns back to a table's own types."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from exai_bench.arrays import Floats

MISSING = "(missing)"  # the category of an empty cell


@dataclass(frozen=True)
class Origin:
    name: Hashable
    dtype: Any = None  # anything that pandas takes as one; None for plain floats or text


def restore(values: Floats, origin: Origin, categories: list[str] | None) -> Any:
    """One column, as something that a DataFrame takes."""
    import pandas as pd

    dtype = None if origin.dtype is None else pd.api.types.pandas_dtype(origin.dtype)
    if categories is None:
        if dtype is None or dtype.kind not in "iuf" or (dtype.kind != "f" and not _fits(values, dtype)):
            return values
        return pd.array(values).astype(dtype) if not isinstance(dtype, np.dtype) else values.astype(dtype)
    own: dict[str, object] = {MISSING: np.nan}
    if isinstance(dtype, pd.CategoricalDtype) and dtype.categories is not None:
        own |= {str(value): value for value in dtype.categories}
    elif dtype is not None and dtype.kind == "b":
        own |= {"False": False, "True": True}
        dtype = None if MISSING in categories else dtype
    kinds = pd.Series([own.get(text, text) for text in categories], dtype=object)
    kinds = kinds.infer_objects() if dtype is None else kinds.astype(dtype)
    return kinds.take(np.rint(values).astype(np.intp).clip(0, len(kinds) - 1)).reset_index(drop=True)


def _fits(values: Floats, dtype: Any) -> bool:
    """Whether all are whole numbers within the integer type's range."""
    limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    return bool(((values == np.rint(values)) & (values >= limits.min) & (values < limits.max + 1.0)).all())
