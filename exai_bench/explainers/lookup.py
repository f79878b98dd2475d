"""A table of class frequencies that knows nothing of the model: what a useful explainer must beat."""

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.explainers.base import Explainer, ExplainerSpec, Task

DECILES = np.arange(1, 10) / 10
MISSING = -1  # the bin of a missing value


class Lookup(Explainer):
    """Gives each feature P(class | the feature's decile or category) - P(class), as counted in the training rows."""

    algorithm = "lookup table"

    def __init__(self, task: Task) -> None:
        data = task.data
        self.y = data.y_train if getattr(data, "labelled", True) else task.model.predict(data.X_train)
        self.edges = [
            None if column in data.categorical else np.quantile(known, DECILES) if len(known) else known
            for column, known in enumerate(values[~np.isnan(values)] for values in data.X_train.T)
        ]
        self.bins = self._bins(data.X_train)

    def __call__(self, X: Floats, classes: Ints) -> Floats:
        values = np.zeros(X.shape)
        for bins, explained, found in zip(self._bins(X), classes, values, strict=True):
            alike, in_class = self.bins == bins, self.y == explained
            sizes = alike.sum(axis=0)
            found[:] = np.where(sizes > 0, alike[in_class].sum(axis=0) / np.maximum(sizes, 1) - in_class.mean(), 0)
        return values

    def _bins(self, X: Floats) -> Floats:
        columns = zip(self.edges, X.T, strict=True)
        bins = np.column_stack(
            [values if edges is None else np.searchsorted(edges, values) for edges, values in columns]
        )
        return np.where(np.isnan(X), MISSING, bins)


SPEC = ExplainerSpec(name="lookup", build=Lookup)
