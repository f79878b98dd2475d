"""An explainer's accelerated path, taken only where it gives the installed library's numbers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from exai_bench.accelerated import kernel, lime
from exai_bench.accelerated.bins import shared_lime
from exai_bench.accelerated.checks import TOLERANCE, difference, once
from exai_bench.accelerated.form import Form, UnknownModel
from exai_bench.accelerated.known import form_of
from exai_bench.arrays import Floats, Ints
from exai_bench.explainers.lime import Lime
from exai_bench.explainers.shap import KernelShap
from exai_bench.threads import one_thread

CHECKED_BACKGROUND = 2
CHECKED_SAMPLES = 500

PATHS: dict[type, Callable[[Any, Form, Floats, Ints], Floats]] = {KernelShap: kernel.explain, Lime: lime.explain}


def explain(explainer: Any, X: Floats, classes: Ints) -> tuple[Floats | None, str]:
    """The values; or else None, with the objection unless the model is simply unknown."""
    model = explainer.task.model
    try:
        form = form_of(model)
    except UnknownModel:
        return None, ""
    if objection := once(model, (explainer.algorithm, X.shape[1]), lambda: _check(explainer, form)):
        return None, objection
    return PATHS[type(explainer)](explainer, form, X, classes), ""


def _check(explainer: KernelShap | Lime, form: Form) -> str:
    """Both ways on a smaller budget, for training rows of two classes, so that no batch has a say in the outcome."""
    task = explainer.task
    samples = min(task.profile.lime_samples, CHECKED_SAMPLES)
    task = replace(task, profile=replace(task.profile, background_rows=CHECKED_BACKGROUND, lime_samples=samples))
    small = shared_lime(task) if isinstance(explainer, Lime) else KernelShap(task)
    X = task.data.X_train[[np.argmin(task.data.y_train), np.argmax(task.data.y_train)]]
    classes = task.model.predict(X)
    with one_thread():  # or the neighbours' ties would be broken by the size of the batch
        gap = difference(PATHS[type(small)](small, form, X, classes), small(X, classes))
    return "" if gap <= TOLERANCE else f"differed from it by {gap:.2g} of a row's largest value"
