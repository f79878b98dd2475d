"""Accelerated paths that give the libraries' numbers. numba is imported only when one is first taken."""

from dataclasses import replace

import numpy as np

from exai_bench.accelerated.bins import shared_lime
from exai_bench.arrays import Floats, Ints
from exai_bench.explainers.base import Attributions, Builder, Explainer, Task
from exai_bench.explainers.lime import Lime
from exai_bench.explainers.shap import KernelShap
from exai_bench.models.base import Model


def attribute(build: Builder, task: Task, X: Floats, *, stock: bool = False) -> Attributions:
    """Explain each row's predicted class; with `stock`, by the library's own calls only."""
    explainer = shared_lime(task) if build is Lime and not stock else build(task)
    classes = task.model.predict(X)
    values, fallback = (None, "") if stock else accelerate(explainer, X, classes)
    found = explainer.record(X, classes, explainer(X, classes) if values is None else values)
    return replace(found, accelerated=values is not None, fallback=fallback)


def accelerate(explainer: Explainer, X: Floats, classes: Ints) -> tuple[Floats | None, str]:
    """The explainer's values; or else None, with a sentence if there is a path for it that could not be taken."""
    if type(explainer) not in (KernelShap, Lime) or not np.isfinite(X).all():
        return None, ""
    try:
        from exai_bench.accelerated.paths import explain

        values, objection = explain(explainer, np.asarray(X, np.float64), classes)
    except Exception as error:  # we read the libraries' internals, which any release may change
        values, objection = None, f"failed ({type(error).__name__}: {error})"
    return values, objection and f"The library was used, as our accelerated {explainer.algorithm} {objection}."


def accelerated(model: Model) -> Model:
    """The model with the fastest `predict_proba` that gives its own answers."""
    try:
        from exai_bench.accelerated.known import form_of
        from exai_bench.accelerated.predictor import Quickened

        return Quickened(model, form_of(model))
    except Exception:  # an unknown model, or a library whose internals have changed
        return model
