"""What explainers and metrics know of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from exai_bench.arrays import Floats, Ints

Units = Literal["probability", "margin"]


@dataclass(frozen=True)
class ModelInternals:
    """A model's structure, as Tree or Deep SHAP reads it."""

    algorithm: Literal["tree", "deep"]
    estimator: Any
    units: Units
    inputs: Callable[[Floats], Any]  # rows -> what the estimator takes
    outputs: Callable[[Floats], Floats]  # rows -> the estimator's outputs in `units`; one column if it has one margin
    output_of: Ints  # per class, its column among the outputs
    feature_of: Ints  # per input column, the feature that it stands for

    def by_class(self, outputs: Floats) -> Floats:
        """Turn the last axis from the estimator's outputs into the data set's classes."""
        if outputs.shape[-1] == 1:  # one margin, for the second of two classes
            outputs = np.concatenate([-outputs, outputs], axis=-1)
        return outputs[..., self.output_of]

    def class_outputs(self, X: Floats) -> Floats:
        return self.by_class(self.outputs(X).reshape(len(X), -1))


class Model(ABC):
    """Takes a data set's own columns, and gives one probability per class in the data set's order."""

    name: str
    internals: ModelInternals | None = None  # a black box has none
    notes: Sequence[str] = ()  # sentences that belong beside its results

    @abstractmethod
    def predict_proba(self, X: Floats) -> Floats: ...

    def predict(self, X: Floats) -> Ints:
        return self.predict_proba(X).argmax(axis=1)


class Watched(Model):
    """Shows `watch` every batch of rows that the model is asked about."""

    def __init__(self, model: Model, watch: Callable[[Floats], None]) -> None:
        self.name, self.internals, self.model, self.watch = model.name, model.internals, model, watch

    def predict_proba(self, X: Floats) -> Floats:
        self.watch(X)
        return self.model.predict_proba(X)
