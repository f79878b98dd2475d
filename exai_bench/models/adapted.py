"""A user's model behind the study's interface."""

import warnings
from typing import Any

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.errors import InputError, blamed
from exai_bench.models.adapters import EstimatorInfo
from exai_bench.models.base import Model, ModelInternals
from exai_bench.models.inputs import Inputs
from exai_bench.models.outputs import LEFT_OUT, probabilities
from exai_bench.models.trained import BATCH


class CustomModel(Model):
    """A user's model whose every answer is checked. `class_of` is the data's class for each of the model's own."""

    network: ModelInternals | None = None  # of any torch module, also one that Deep SHAP can't read

    def __init__(self, name: str, info: EstimatorInfo, inputs: Inputs, class_of: Ints) -> None:
        self.name, self.info, self.estimator, self.encode = name, info, info.estimator, inputs
        self.class_of, self.merge = class_of, np.equal.outer(class_of, range(len(inputs.data.classes))).astype(float)
        if info.trees and (output_of := self.output_of()) is not None:
            (units, outputs), feature_of = info.trees, np.array(inputs.positions)
            self.internals = ModelInternals(
                "tree", self.estimator, units, inputs, lambda X: outputs(inputs(X)), output_of, feature_of
            )

    def predict_proba(self, X: Floats) -> Floats:
        return self.own_probabilities(X) @ self.merge

    def own_probabilities(self, X: Floats) -> Floats:
        batches = [self._answer(X[start : start + BATCH]) for start in range(0, len(X), BATCH)]
        return np.concatenate(batches or [np.empty((0, len(self.class_of)))])

    def output_of(self) -> Ints | None:
        """Return each class's one output, if all have one. A class that is never predicted needs none."""
        counts = self.merge.sum(axis=0)
        ambiguous = counts.max() > 1 or (LEFT_OUT in self.class_of and counts.min() == 0)
        return None if ambiguous else self.merge.argmax(axis=0)

    def _answer(self, X: Floats) -> Floats:
        with blamed(f"The model {self.name!r} raised"):
            returned = ask(self.info, self.encode(X))
        found = probabilities(self.name, returned, len(X))
        if found.shape[1] != len(self.class_of):
            raise InputError(f"The model {self.name!r} returned {found.shape[1]} classes, not {len(self.class_of)}.")
        return found


def ask(info: EstimatorInfo, rows: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
        return info.predict(rows)
