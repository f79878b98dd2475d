"""A name, a path or a DataFrame -> Dataset."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias
from weakref import WeakKeyDictionary

from exai_bench import data
from exai_bench.data import Dataset, Source
from exai_bench.data.names import match
from exai_bench.errors import InputError
from exai_bench.profile import Profile
from exai_bench.study.sources import Data, data_folder

if TYPE_CHECKING:
    from pandas import DataFrame

Table: TypeAlias = "str | os.PathLike[str] | DataFrame"

_readers: WeakKeyDictionary[Dataset, Callable[[tuple[str, ...] | None], Dataset]] = WeakKeyDictionary()


def load(
    source: Table,
    *,
    label: str | None = None,
    test: "Table | None" = None,
    keep: Iterable[str] = (),
    drop: Iterable[str] = (),
    columns: Iterable[str] | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    profile: str = "quick",
    seed: int = 0,
) -> Dataset:
    """Read, clean, split and sample a built-in data set, a file, a folder of files or a DataFrame.

    `keep` and `drop` change which columns are features; `columns` names them all, in order.
    """
    (path, frame), (test_path, test_frame) = _path_or_frame(source), _path_or_frame(test)
    label = None if label is None else str(label)  # a DataFrame's columns may be numbers
    found = Source("table", label=label) if path is None else data.locate(path, data_folder(data_dir), label)
    found = replace(
        found, test=Path(test_path).expanduser() if test_path else None, keep=listed(keep), drop=listed(drop)
    )
    if found.generated and (found != Source(found.name) or test is not None or columns is not None):
        raise InputError("synthetic is generated, so it takes no test, keep, drop or columns.")

    def read(columns: tuple[str, ...] | None) -> Dataset:
        return data.load(replace(found, columns=columns), Profile.named(profile), seed, frame, test_frame)

    _readers[dataset := read(None if columns is None else listed(columns))] = read
    return dataset


def with_columns(dataset: Data, columns: list[str], *, anew: bool = False) -> Dataset | None:
    """The data with just a fitted model's columns.

    The split stays if it can, as the model may have been trained on it. Otherwise the table is read again.
    """
    assert isinstance(dataset, Dataset)
    found = {match(column, dataset.features) for column in columns}
    if dataset.planted:  # the known answers need all features
        return None
    if (anew or None in found) and dataset in _readers:
        try:
            return _readers[dataset](tuple(columns))
        except InputError:  # the model's own cells will name the column
            return None
    if None in found:
        return None
    kept = [position for position, feature in enumerate(dataset.features) if feature in found]
    if len(kept) == len(dataset.features):
        return dataset
    unused = {feature: "not among the model's columns" for feature in dataset.features if feature not in found}
    return replace(
        dataset.select(kept),
        dropped_columns=dataset.dropped_columns | unused,
        identifiers=[feature for feature in dataset.identifiers if feature in found],
        biased_rule=dataset.biased_rule if dataset.biased_rule and dataset.biased_rule[0] in found else None,
    )


def listed(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _path_or_frame(table: "Table | None") -> "tuple[str | None, DataFrame | None]":
    if isinstance(table, str | os.PathLike):
        return os.fspath(table), None
    if table is None or hasattr(table, "iloc"):
        return None, table
    raise InputError(f"The data must be a name, a path or a pandas DataFrame, not a {type(table).__name__}.")
