"""From cells to finite numbers, with codes and fill values that are fitted on the training rows."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exai_bench.arrays import Floats
from exai_bench.data.frames import MISSING

LARGEST = float(np.finfo(np.float32).max)  # many models work in single precision, where anything larger is infinite


def encode(train: pa.Table, test: pa.Table, counts: Counter[str]) -> tuple[Floats, Floats, dict[str, list[str]]]:
    """The training rows, the test rows and the categories by code."""
    both = pa.concat_tables([train, test])
    X, categories = np.empty(both.shape), {}
    for position, name in enumerate(both.column_names):
        if both[name].type == pa.string():
            seen = set(train[name].unique().to_pylist())
            categories[name] = sorted(seen) + sorted(set(test[name].unique().to_pylist()) - seen)
            X[:, position] = pc.index_in(both[name], pa.array(categories[name])).to_numpy()
            counts["missing cells filled"] += pc.sum(pc.equal(both[name], MISSING)).as_py()
        else:
            X[:, position] = _filled(both[name].to_numpy(), len(train), counts)
    return X[: len(train)], X[len(train) :], categories


def _filled(values: Floats, train_rows: int, counts: Counter[str]) -> Floats:
    """A missing value becomes the lower median, which is a value of the column; an infinite one, the extreme."""
    missing, infinite = np.isnan(values), np.abs(values) > LARGEST
    counts.update({"missing cells filled": int(missing.sum()), "infinite cells filled": int(infinite.sum())})
    known = np.sort(values[:train_rows][~(missing | infinite)[:train_rows]])
    low, median, high = known[[0, (len(known) - 1) // 2, -1]] if len(known) else np.zeros(3)
    return np.select([missing, infinite & (values > 0), infinite], [median, high, low], values) + 0.0
