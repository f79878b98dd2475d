"""Kernel, Tree and Deep SHAP, through the library."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.errors import InputError
from exai_bench.explainers.base import Explainer, Task, of_class
from exai_bench.models.base import ModelInternals
from exai_bench.profile import Profile
from exai_bench.progress import progress
from exai_bench.seeds import derive


class KernelShap(Explainer):
    algorithm = "Kernel SHAP"

    def __init__(self, task: Task) -> None:
        import shap

        self.task, self.background_rows = task, len(task.background)
        self.library = shap.KernelExplainer(task.model.predict_proba, task.background)
        self.probe_budget = self.coalitions() * self.background_rows + 1

    def options(self) -> dict[str, Any]:
        return {"nsamples": self.task.profile.coalitions, "l1_reg": False}

    def coalitions(self) -> int:
        return count_coalitions(self.task.profile, len(self.task.data.features))

    def design_seed(self, row: Floats) -> int:
        """The rows of a run share a few sets of coalitions; a hash of the row says which it gets."""
        return derive(self.task.seed, self.task.draw, "design", self.task.row_seed(row) % self.task.profile.designs)

    def __call__(self, X: Floats, classes: Ints) -> Floats:
        values = []
        for row in progress(X, "rows"):
            with global_seed(self.design_seed(row)):
                values.append(self.library.shap_values(row, silent=True, **self.options()))
        return of_class(np.array(values), classes)

    def totals(self, X: Floats, classes: Ints) -> Floats:
        predict = self.task.model.predict_proba
        return of_class(predict(X) - predict(self.task.background).mean(axis=0), classes)


class DefaultKernelShap(KernelShap):
    algorithm = "Kernel SHAP, library defaults"

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.probe_budget = None  # the library's to choose

    def options(self) -> dict[str, Any]:
        return {}


def count_coalitions(profile: Profile, features: int) -> int:
    """The budget per row. Coalitions come in complementary pairs, and each feature needs a pair to be solved for."""
    count = 2 * features + 2048 if profile.coalitions == "auto" else profile.coalitions
    smallest = min(2 * features, 2**features - 2)
    if count < smallest:
        raise InputError(
            f"Kernel SHAP can't solve for {features} features with {count} coalitions; use {smallest} or more."
        )
    return count


@contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """Seed NumPy's global generator, which Kernel SHAP draws from, and leave it as it was found."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)


class TreeShap(Explainer):
    """Path-dependent: it needs no background, and draws nothing."""

    algorithm = "Tree SHAP"

    def __init__(self, internals: ModelInternals) -> None:
        import shap

        self.internals, self.units = internals, internals.units
        self.library = shap.TreeExplainer(internals.estimator, feature_perturbation="tree_path_dependent")

    def __call__(self, X: Floats, classes: Ints) -> Floats:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "LightGBM binary classifier")  # a notice about the shape
            values = self.library.shap_values(self.internals.inputs(X), check_additivity=False)  # `totals` serves that
        by_class = self.internals.by_class(values.reshape(len(X), len(self.internals.feature_of), -1))
        return _per_feature(of_class(by_class, classes), self.internals, X)

    def totals(self, X: Floats, classes: Ints) -> Floats:
        expected = self.internals.by_class(np.atleast_1d(self.library.expected_value))
        return of_class(self.internals.class_outputs(X) - expected, classes)


class DeepShap(Explainer):
    """Explains the largest logit from the encoded inputs, and sums per original feature."""

    algorithm = "Deep SHAP"

    def __init__(self, internals: ModelInternals, task: Task) -> None:
        import shap

        self.internals, self.units = internals, internals.units
        self.background, self.background_rows = task.background, len(task.background)
        self.library = shap.DeepExplainer(internals.estimator, internals.inputs(task.background))

    def __call__(self, X: Floats, classes: Ints) -> Floats:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "unrecognized nn.Module: Unflatten")  # it only reshapes
            encoded, _ = self.library.shap_values(self.internals.inputs(X), ranked_outputs=1, check_additivity=False)
        return _per_feature(encoded[..., 0], self.internals, X)

    def totals(self, X: Floats, classes: Ints) -> Floats:
        outputs = self.internals.class_outputs
        return of_class(outputs(X) - outputs(self.background).mean(axis=0), classes)


def _per_feature(per_input: Floats, internals: ModelInternals, X: Floats) -> Floats:
    values = np.zeros(X.shape)
    np.add.at(values.T, internals.feature_of, per_input.T)
    return values
