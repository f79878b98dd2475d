"""A table of flows, split and ready for models and explainers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.data.frames import Origin, restore
from exai_bench.seeds import digest

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """One finite column per original feature, in its own units, with categories as codes."""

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
    notes: list[str] = field(default_factory=list)  # sentences that belong beside any result
    identifiers: list[str] = field(default_factory=list)  # features that name a host or flow, kept on request
    separate_test: bool = False  # whether the test rows came from a file of their own
    biased_rule: tuple[str, float] | None = None  # the paper's feature and threshold for its attack
    planted: dict[str, list[str]] = field(default_factory=dict)  # the features that make each class, if known
    noise: list[str] = field(default_factory=list)  # the features known to mean nothing
    label: str = ""  # the label column
    labels: dict[str, int] = field(default_factory=dict)  # the class of each label as spelled in the file
    origins: dict[str, Origin] = field(default_factory=dict)  # each feature's name and type in its table

    def __post_init__(self) -> None:
        if not self.labels:
            object.__setattr__(self, "labels", {name: index for index, name in enumerate(self.classes)})

    @property
    def categorical(self) -> list[int]:
        return [index for index, name in enumerate(self.features) if name in self.categories]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal rows, columns and split, whatever the files looked like."""
        rows = self.X_train, self.y_train, self.X_test, self.y_test
        return digest(self.features, self.classes, self.categorical, *rows)

    def select(self, columns: Sequence[int]) -> "Dataset":
        """The same rows with only these columns."""
        return replace(
            self,
            features=[self.features[column] for column in columns],
            X_train=np.ascontiguousarray(self.X_train[:, columns]),
            X_test=np.ascontiguousarray(self.X_test[:, columns]),
        )

    def to_frame(self, X: Floats) -> "DataFrame":
        """Coded rows in the table's own column names and types."""
        import pandas as pd

        origins = [self.origins.get(name, Origin(name)) for name in self.features]
        columns = zip(self.features, origins, np.asarray(X, dtype=np.float64).T, strict=True)
        return pd.DataFrame(
            {origin.name: restore(values, origin, self.categories.get(name)) for name, origin, values in columns}
        )

    def __str__(self) -> str:
        return (
            f"{self.name}: {len(self.features)} features, {len(self.classes)} classes, "
            f"{len(self.y_train):,} training and {len(self.y_test):,} test rows"
        )

    def __repr__(self) -> str:
        return f"<Dataset {self}>"
