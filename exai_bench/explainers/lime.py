"""Tabular LIME, through the library."""

from typing import Any, Literal

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.explainers.base import Explainer, ExplainerSpec, Task
from exai_bench.progress import progress
from exai_bench.specs import Parameter
from exai_bench.validation import Positive

DISCRETIZERS = {4: "quartile", 10: "decile"}


class LibraryLime(Explainer):
    """LIME with the library's defaults. It is told only which class to explain and which features are categories."""

    algorithm = "LIME, library defaults"

    def __init__(self, task: Task, **setup: Any) -> None:
        from lime.lime_tabular import LimeTabularExplainer

        self.task = task
        self.random = np.random.RandomState()  # shared with the library, and seeded anew for each row
        self.library = LimeTabularExplainer(
            task.data.X_train, categorical_features=task.data.categorical, random_state=self.random, **setup
        )

    def options(self) -> dict[str, Any]:
        return {}

    def __call__(self, X: Floats, classes: Ints) -> Floats:
        values = np.zeros(X.shape)
        for row, explained, weights in zip(progress(X, "rows"), classes, values, strict=True):
            self.random.seed(self.task.row_seed(row))
            found = self.library.explain_instance(row, self.task.model.predict_proba, [explained], **self.options())
            for feature, weight in found.as_map()[explained]:
                weights[feature] = weight
        return values


class Lime(LibraryLime):
    """LIME with every option set, so that all features get a weight and no release of the library changes them."""

    algorithm = "LIME"

    def __init__(self, task: Task, *, samples: int, bins: int = 4, kernel_width: float | None = None) -> None:
        super().__init__(task, discretizer=DISCRETIZERS[bins], feature_selection="none", kernel_width=kernel_width)
        self.samples = self.probe_budget = samples

    def options(self) -> dict[str, Any]:
        return {"num_features": len(self.task.data.features), "num_samples": self.samples}


PARAMETERS = {
    "samples": Parameter.from_profile("lime_samples"),
    "bins": Parameter(Literal[4, 10], 4),
    "kernel_width": Parameter(Positive),  # by default the library's: 0.75 times the root of the number of features
}
SPEC = ExplainerSpec(name="lime", build=Lime, parameters=PARAMETERS, default=True)
DEFAULTS_SPEC = ExplainerSpec(name="lime-defaults", build=LibraryLime)
