"""A table of flows, split and ready for models and explainers."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.data.names import normal_class
from exai_bench.data.source import Source
from exai_bench.profile import Profile
from exai_bench.seeds import digest

if TYPE_CHECKING:
    from pandas import DataFrame

MISSING = "(missing)"  # the category of an empty cell


@dataclass(frozen=True)
class Origin:
    """A feature's name and type in the table that it came from."""

    name: Hashable
    dtype: Any = None  # anything that pandas takes as one; None for plain floats or text


class Provenance(NamedTuple):
    """The arguments with which `load` made a Dataset. Copies of the Dataset share them."""

    source: Source
    profile: Profile
    seed: int

    def __deepcopy__(self, memo: object) -> "Provenance":
        return self


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Training and test rows with one finite column per feature. Numbers keep their units; categories are codes."""

    name: str
    features: list[str]
    classes: list[str]
    X_train: Floats
    y_train: Ints
    X_test: Floats
    y_test: Ints
    categories: dict[str, list[str]] = field(default_factory=dict)  # by code; those only in test rows come last
    source: str = ""  # a digest of what was read, before any cleaning
    dropped_columns: dict[str, str] = field(default_factory=dict)  # with the reason
    counts: dict[str, int] = field(default_factory=dict)  # rows read and dropped, cells filled
    notes: list[str] = field(default_factory=list)  # belong beside any result, and quote no cell but class names
    private_notes: list[str] = field(default_factory=list)  # quote cells, so they are for the terminal only
    identifiers: list[str] = field(default_factory=list)  # features that name a host or flow, kept on request
    separate_test: bool = False  # whether the test rows came from a file of their own
    biased_rule: tuple[str, float] | None = None  # the paper's feature and threshold for its attack
    planted: dict[str, list[str]] = field(default_factory=dict)  # the features that make each class, if known
    noise: list[str] = field(default_factory=list)  # the features known to mean nothing
    label: str = ""  # the label column
    labels: dict[str, int] = field(default_factory=dict)  # the class of each label as spelled in the file
    origins: dict[str, Origin] = field(default_factory=dict)  # each feature's name and type in its table
    normal: int | None = None  # the index of the normal class; by default it is recognised by its name
    provenance: Provenance | None = None  # None for a Dataset that was made by hand

    def __post_init__(self) -> None:
        if not self.labels:
            object.__setattr__(self, "labels", {name: index for index, name in enumerate(self.classes)})
        if self.normal is None:
            object.__setattr__(self, "normal", normal_class(self.classes))

    @property
    def categorical(self) -> list[int]:
        return [index for index, name in enumerate(self.features) if name in self.categories]

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal for equal rows, columns and split, whatever the files looked like."""
        rows = self.X_train, self.y_train, self.X_test, self.y_test
        return digest(self.features, self.classes, self.categorical, *rows)

    def select(self, columns: Sequence[int]) -> "Dataset":
        """Return the same rows with only these columns."""
        return replace(
            self,
            features=[self.features[column] for column in columns],
            X_train=np.ascontiguousarray(self.X_train[:, columns]),
            X_test=np.ascontiguousarray(self.X_test[:, columns]),
        )

    def to_frame(self, X: Floats) -> "DataFrame":
        """Turn coded rows back into the table's own column names and types."""
        import pandas as pd

        origins = [self.origins.get(name, Origin(name)) for name in self.features]
        columns = zip(self.features, origins, np.asarray(X, dtype=np.float64).T, strict=True)
        return pd.DataFrame(
            {origin.name: _restore(values, origin, self.categories.get(name)) for name, origin, values in columns}
        )

    def __str__(self) -> str:
        return (
            f"{self.name}: {len(self.features)} features, {len(self.classes)} classes, "
            f"{len(self.y_train):,} training and {len(self.y_test):,} test rows"
        )

    def __repr__(self) -> str:
        return f"<Dataset {self}>"


def _restore(values: Floats, origin: Origin, categories: list[str] | None) -> Any:
    """Turn one coded column back into its own type."""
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
    """Tell whether all values are whole numbers within the integer type's range."""
    limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    return bool(((values == np.rint(values)) & (values >= limits.min) & (values < limits.max + 1.0)).all())
