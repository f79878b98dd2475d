"""One explainer's runs on one model: what the metrics share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exai_bench.arrays import Bools, Floats, Ints
from exai_bench.explainers.base import Attributions
from exai_bench.metrics.ranking import importance, sound


@dataclass(frozen=True, eq=False)
class Explanations:
    """Runs differ in seed, background and rows. Values read from here have their degenerate rows set to zero."""

    run_rows: list[Ints]  # test row numbers
    runs: list[Attributions]
    local_runs: list[Attributions]  # each run again, on the first rows of the first
    redrawn: Attributions  # the first local run again, with only the explainer's own sampling changed

    @property
    def rows(self) -> Ints:
        return np.concatenate(self.run_rows)

    @cached_property
    def values(self) -> Floats:
        """The rows of all runs."""
        return sound(*self.runs)

    @property
    def local(self) -> Floats:
        """Runs × rows × features."""
        return np.array([sound(run) for run in self.local_runs])

    @property
    def is_sound(self) -> Bools:
        return np.asarray(self.values.any(axis=1))

    @property
    def importance(self) -> Floats:
        return importance(self.values)

    def per_run(self, per_row: np.ndarray) -> list[np.ndarray]:
        return np.split(per_row, len(self.runs))
