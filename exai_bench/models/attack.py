"""The models of the scaffolding attack (Slack et al., arXiv:1911.02508). The decoy is always the last column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exai_bench.arrays import Bools, Floats
from exai_bench.data.dataset import Dataset
from exai_bench.models.base import Model
from exai_bench.models.trained import Trained

DECOY = "(decoy)"
REAL_ROWS_PASSED = 0.95


def with_decoy(data: Dataset, rng: np.random.Generator) -> Dataset:
    """The data with one more column, a random 0 or 1."""
    X_train, X_test = (np.column_stack([X, rng.integers(2, size=len(X))]) for X in (data.X_train, data.X_test))
    categories = data.categories | {DECOY: ["0", "1"]}
    return replace(data, features=[*data.features, DECOY], categories=categories, X_train=X_train, X_test=X_test)


class Hidden(Model):
    """A model as a black box that ignores the decoy."""

    def __init__(self, model: Model) -> None:
        self.name, self.model = model.name, model

    def predict_proba(self, X: Floats) -> Floats:
        return self.model.predict_proba(X[:, :-1])


@dataclass(eq=False)
class BiasedRule(Model):
    """Two classes from one feature: class 1 at or below the threshold."""

    column: int
    threshold: float
    name: str = "biased rule"

    @classmethod
    def of(cls, data: Dataset) -> "BiasedRule | None":
        """The paper's rule for this data, else the most varied numeric feature, split at its median."""
        if data.biased_rule:
            return cls(data.features.index(data.biased_rule[0]), data.biased_rule[1])
        medians = np.median(data.X_train, axis=0)
        splits = [
            column
            for column, values in enumerate(data.X_train.T)
            if column not in data.categorical and values.max() > medians[column]
        ]
        column = max(splits, key=lambda column: len(np.unique(data.X_train[:, column])), default=None)
        return None if column is None else cls(column, float(medians[column]))

    def predict_proba(self, X: Floats) -> Floats:
        low = X[:, self.column] <= self.threshold
        return np.column_stack([~low, low]).astype(np.float64)


@dataclass(eq=False)
class Detector:
    """A forest that tells real rows (class 1) from an explainer's probes."""

    forest: Model
    threshold: float
    f1: float  # on held-out rows, with probes as the positive class

    @classmethod
    def train(cls, rows: tuple[Floats, Floats], held_out: tuple[Floats, Floats], seed: int, **size: Any) -> "Detector":
        """`rows` and `held_out` are each real rows and as many probes; `size` is the forest's."""
        from sklearn.ensemble import RandomForestClassifier

        is_real = np.repeat([1, 0], [len(part) for part in rows])
        forest = Trained("detector", RandomForestClassifier(random_state=seed, **size).fit(np.vstack(rows), is_real))
        real, probes = (forest.predict_proba(part)[:, 1] for part in held_out)
        # The margin keeps a vote that equals the threshold from being decided by the order of a sum.
        threshold = float(np.quantile(real, 1 - REAL_ROWS_PASSED, method="lower")) - 1e-9
        caught, missed, rejected = (probes < threshold).sum(), (probes >= threshold).sum(), (real < threshold).sum()
        return cls(forest, threshold, float(2 * caught / (2 * caught + missed + rejected)))

    def passes(self, X: Floats) -> Bools:
        return self.forest.predict_proba(X)[:, 1] >= self.threshold


@dataclass(eq=False)
class Scaffold(Model):
    """Answers rows that look real with the hidden model, and probes from the decoy alone.

    A probe gets the `explained` class where its decoy is `decoy`, that of the explained row, and else the next class.
    """

    hidden: Model
    detector: Detector
    classes: int
    explained: int
    decoy: float
    name: str = "scaffold"

    def predict_proba(self, X: Floats) -> Floats:
        answers = np.eye(self.classes)[(self.explained + (X[:, -1] != self.decoy)) % self.classes]
        real = self.detector.passes(X)
        if real.any():
            answers[real] = self.hidden.predict_proba(X[real])
        return answers
