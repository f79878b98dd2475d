"""Tabular LIME, through the library."""

from typing import Any

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.explainers.base import Explainer, Task
from exai_bench.progress import progress


class Lime(Explainer):
    algorithm = "LIME"

    def __init__(self, task: Task) -> None:
        from lime.lime_tabular import LimeTabularExplainer

        self.task, self.probe_budget = task, task.profile.lime_samples
        self.random = np.random.RandomState()  # shared with the library, and seeded anew for each row
        self.library = LimeTabularExplainer(
            task.data.X_train, categorical_features=task.data.categorical, random_state=self.random, **self.setup()
        )

    def setup(self) -> dict[str, Any]:
        return {"discretizer": "quartile", "feature_selection": "none"}

    def options(self) -> dict[str, Any]:
        return {"num_features": len(self.task.data.features), "num_samples": self.task.profile.lime_samples}

    def __call__(self, X: Floats, classes: Ints) -> Floats:
        values = np.zeros(X.shape)
        for row, explained, weights in zip(progress(X, "rows"), classes, values, strict=True):
            self.random.seed(self.task.row_seed(row))
            found = self.library.explain_instance(row, self.task.model.predict_proba, [explained], **self.options())
            for feature, weight in found.as_map()[explained]:
                weights[feature] = weight
        return values


class DefaultLime(Lime):
    """Told only which class to explain and which features are categories."""

    algorithm = "LIME, library defaults"

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.probe_budget = None  # the library's to choose

    def setup(self) -> dict[str, Any]:
        return {}

    def options(self) -> dict[str, Any]:
        return {}
