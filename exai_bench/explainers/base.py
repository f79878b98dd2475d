"""What an explainer is given, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.data.dataset import Dataset
from exai_bench.models.base import Model
from exai_bench.profile import Profile
from exai_bench.seeds import derive, generator


@dataclass(frozen=True, eq=False)
class Task:
    """A model to explain, with the budget and seed that all of its explainers share."""

    model: Model
    data: Dataset
    profile: Profile
    seed: int
    draw: int = 0  # another draw keeps the background and changes only the explainer's own sampling

    @cached_property
    def background(self) -> Floats:
        rows = generator(self.seed, "background").permutation(len(self.data.X_train))
        return self.data.X_train[rows[: self.profile.background_rows]]

    def row_seed(self, row: Floats) -> int:
        """Depends on the row's content, so that its batch and place in it don't matter."""
        return derive(self.seed, self.draw, row)


class Explainer(ABC):
    """Made from a `Task`; that is its set-up. Called with rows and the class to explain in each."""

    algorithm: str
    units = "probability"
    background_rows: int | None = None  # the number really used
    probe_budget: int | None = None  # the most rows that it may send to the model per explained row

    @abstractmethod
    def __call__(self, X: Floats, classes: Ints) -> Floats:
        """One number per row and feature."""

    def totals(self, X: Floats, classes: Ints) -> Floats | None:
        """What each row's numbers must add up to, by the model's own output, if the algorithm promises that."""
        return None

    def record(self, X: Floats, classes: Ints, values: Floats) -> "Attributions":
        totals = self.totals(X, classes)
        gap = None if totals is None else float(np.abs(values.sum(axis=1) - totals).max())
        return Attributions(values, classes, self.algorithm, self.units, self.background_rows, gap)


Builder = Callable[[Task], Explainer]


@dataclass(frozen=True, eq=False)
class Attributions:
    values: Floats  # rows × features
    classes: Ints  # the class explained in each row: the predicted one
    algorithm: str
    units: str  # "probability" or "margin"; sizes in one can't be compared with sizes in the other
    background_rows: int | None = None
    additivity_gap: float | None = None  # the largest miss of any row
    accelerated: bool = False
    fallback: str = ""  # why the library was used although we have an accelerated path


def of_class(outputs: Floats, classes: Ints) -> Floats:
    """From an array with rows first and classes last, each row's own class."""
    return outputs[np.arange(len(classes)), ..., classes]
