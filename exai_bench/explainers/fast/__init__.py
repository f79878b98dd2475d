"""Accelerated paths that give the libraries' numbers. numba is imported only when one is first taken."""

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.explainers.explainer import Explainer
from exai_bench.explainers.kernel_shap import KernelShap
from exai_bench.explainers.tabular_lime import Lime
from exai_bench.models.model import Model


def accelerate(explainer: Explainer, X: Floats, classes: Ints) -> tuple[Floats | None, str]:
    """The explainer's values; or else None, with a sentence if there is a path for it that could not be taken."""
    if type(explainer) not in (KernelShap, Lime) or not np.isfinite(X).all():
        return None, ""
    try:
        from exai_bench.explainers.fast.paths import explain

        values, objection = explain(explainer, np.asarray(X, np.float64), classes)
    except Exception as error:  # we read the libraries' internals, which any release may change
        values, objection = None, f"failed ({type(error).__name__}: {error})"
    return values, objection and f"The library was used, as our accelerated {explainer.algorithm} {objection}."


def quickened(model: Model) -> Model:
    """The model with the fastest `predict_proba` that gives its own answers."""
    try:
        from exai_bench.explainers.fast.known import form_of
        from exai_bench.explainers.fast.predictor import Quickened

        return Quickened(model, form_of(model))
    except Exception:  # an unknown model, or a library whose internals have changed
        return model
