"""Ground truth: how far are the attributions from exact Shapley values, on a model of few features? Lower is better.

The values are those of the game that fills absent features from the background rows. Kernel SHAP estimates just these;
Tree SHAP follows the trees' own paths instead, Deep SHAP approximates, and LIME answers another question.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import comb

import numpy as np

from exai_bench.arrays import Floats
from exai_bench.data.dataset import Dataset
from exai_bench.data.sampling import balanced
from exai_bench.explainers.base import of_class
from exai_bench.metrics.ranking import ranked, sound
from exai_bench.metrics.score import Interval, Score, cosine, mean_interval, standard_error
from exai_bench.metrics.subject import Subject
from exai_bench.models.trained import signed_log
from exai_bench.progress import progress
from exai_bench.seeds import generator

MOST_FEATURES = 12
ROWS = 5


@dataclass(frozen=True, kw_only=True)
class ExactShapley(Score):
    """The score is the summed absolute error over the summed absolute exact values: zeros would score 1."""

    features: list[str]
    algorithm: str
    similarity: float  # the cosine with the exact values
    similarity_interval: Interval

    def watched(self) -> dict[str, float]:
        return {"score": self.score, "cosine": self.similarity}


def shapley_values(outputs: Callable[[Floats], Floats], row: Floats, background: Floats) -> Floats:
    """Features × outputs, from all coalitions."""
    features = len(row)
    present = (np.arange(2**features)[:, None] >> np.arange(features) & 1).astype(bool)
    worth = np.mean([outputs(np.where(present, row, other)) for other in background], axis=0)
    weight = np.array([1 / (features * comb(features - 1, size)) for size in range(features)] + [0])
    sizes = present.sum(axis=1, keepdims=True)
    return np.where(present, weight[sizes - 1], -weight[sizes]).T @ worth


def most_telling(data: Dataset, rng: np.random.Generator) -> list[int]:
    """The features whose class means lie furthest apart, for their own spread."""
    logs = signed_log(data.X_train)
    means = np.array([logs[data.y_train == label].mean(axis=0) for label in np.unique(data.y_train)])
    return sorted(ranked(means.var(axis=0) / (logs.var(axis=0) + 1e-9), rng)[:MOST_FEATURES].tolist())


def measure(subject: Subject) -> ExactShapley:
    rng = generator(subject.seed, "exact Shapley")
    data, model = subject.data, subject.model
    if len(data.features) > MOST_FEATURES:
        data = data.select(most_telling(data, rng))
        model = subject.per_model("small model", lambda: subject.train(data))
    X = data.X_test[balanced(data.y_test, ROWS, rng)]
    task = replace(subject.task(), model=model, data=data)
    found = subject.explain(task, X)

    margins = found.units == "margin" and model.internals
    outputs = margins.class_outputs if margins else subject.accelerated(model).predict_proba
    exact = subject.per_model(
        ("exact Shapley", bool(margins)),
        lambda: of_class(
            np.array([shapley_values(outputs, row, task.background) for row in progress(X, "rows")]), found.classes
        ),
    )
    values = sound(found)
    error = np.abs(values - exact).sum(axis=1) / np.maximum(np.abs(exact).sum(axis=1), 1e-12)
    similarity = cosine(values, exact)
    return ExactShapley(
        score=float(error.mean()),
        interval=mean_interval(error),
        spread=standard_error(error),
        features=data.features,
        algorithm=found.algorithm,
        similarity=float(similarity.mean()),
        similarity_interval=mean_interval(similarity),
    )
