"""A name, a path or a DataFrame -> Dataset."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from exai_bench import data
from exai_bench.data import Dataset, Source
from exai_bench.errors import InputError
from exai_bench.profile import Profile

if TYPE_CHECKING:
    from pandas import DataFrame

Table: TypeAlias = "str | os.PathLike[str] | DataFrame"


def load(
    source: Table,
    *,
    label: str | None = None,
    test: "Table | None" = None,
    keep: Iterable[str] = (),
    drop: Iterable[str] = (),
    data_dir: str | os.PathLike[str] | None = None,
    profile: str = "quick",
    seed: int = 0,
) -> Dataset:
    """Read, clean, split and sample a built-in data set, a file, a folder of files or a DataFrame."""
    (path, frame), (test_path, test_frame) = _path_or_frame(source), _path_or_frame(test)
    folder = Path(data_dir or os.environ.get("EXAI_DATA") or "data")
    found = Source("table", label=label) if path is None else data.locate(path, folder, label)
    found = replace(found, test=Path(test_path) if test_path else None, keep=listed(keep), drop=listed(drop))
    return data.load(found, Profile.named(profile), seed, frame, test_frame)


def listed(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _path_or_frame(table: "Table | None") -> "tuple[str | None, DataFrame | None]":
    if isinstance(table, str | os.PathLike):
        return os.fspath(table), None
    if table is None or hasattr(table, "iloc"):
        return None, table
    raise InputError(f"The data must be a name, a path or a pandas DataFrame, not a {type(table).__name__}.")
