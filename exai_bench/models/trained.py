"""A model that we trained ourselves."""

from typing import Any

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.models.encoding import Encoder
from exai_bench.models.model import Model

BATCH = 8_192  # rows at a time, so that memory does not grow with an explainer's budget


class Trained(Model):
    """A fitted scikit-learn style classifier of class numbers, behind its encoder if it has one."""

    def __init__(self, name: str, estimator: Any, encoder: Encoder | None = None) -> None:
        self.name, self.estimator, self.encoder = name, estimator, encoder

    def encode(self, X: Floats) -> Floats:
        return self.encoder(X) if self.encoder else X

    def predict_proba(self, X: Floats) -> Floats:
        batches = (self.encode(X[start : start + BATCH]) for start in range(0, len(X), BATCH))
        return np.concatenate([self.estimator.predict_proba(batch) for batch in batches])


def balanced_weights(y: Ints) -> Floats:
    """A weight per row, such that every class weighs the same and the mean is 1."""
    counts = np.bincount(y)
    return len(y) / (np.count_nonzero(counts) * counts[y])
