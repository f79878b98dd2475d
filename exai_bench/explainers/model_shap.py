"""Tree and Deep SHAP, which read a model's structure, through the library."""

import warnings

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.explainers.explainer import Explainer, Task, of_class
from exai_bench.models.model import Inside


class TreeShap(Explainer):
    """Path-dependent: it needs no background, and draws nothing."""

    algorithm = "Tree SHAP"

    def __init__(self, inside: Inside) -> None:
        import shap

        self.inside, self.units = inside, inside.units
        self.library = shap.TreeExplainer(inside.estimator, feature_perturbation="tree_path_dependent")

    def __call__(self, X: Floats, classes: Ints) -> Floats:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "LightGBM binary classifier")  # a notice about the shape
            values = self.library.shap_values(self.inside.inputs(X), check_additivity=False)  # `totals` serves that
        by_class = self.inside.by_class(values.reshape(len(X), len(self.inside.feature_of), -1))
        return _per_feature(of_class(by_class, classes), self.inside, X)

    def totals(self, X: Floats, classes: Ints) -> Floats:
        expected = self.inside.by_class(np.atleast_1d(self.library.expected_value))
        return of_class(self.inside.class_outputs(X) - expected, classes)


class DeepShap(Explainer):
    """Explains the largest logit from the encoded inputs, and sums per original feature."""

    algorithm = "Deep SHAP"

    def __init__(self, inside: Inside, task: Task) -> None:
        import shap

        self.inside, self.units = inside, inside.units
        self.background, self.background_rows = task.background, len(task.background)
        self.library = shap.DeepExplainer(inside.estimator, inside.inputs(task.background))

    def __call__(self, X: Floats, classes: Ints) -> Floats:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "unrecognized nn.Module: Unflatten")  # it only reshapes
            encoded, _ = self.library.shap_values(self.inside.inputs(X), ranked_outputs=1, check_additivity=False)
        return _per_feature(encoded[..., 0], self.inside, X)

    def totals(self, X: Floats, classes: Ints) -> Floats:
        outputs = self.inside.class_outputs
        return of_class(outputs(X) - outputs(self.background).mean(axis=0), classes)


def _per_feature(per_input: Floats, inside: Inside, X: Floats) -> Floats:
    values = np.zeros(X.shape)
    np.add.at(values.T, inside.feature_of, per_input.T)
    return values
