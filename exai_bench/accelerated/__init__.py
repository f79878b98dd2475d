"""Accelerated paths that give the libraries' numbers; see `docs/accelerated.md`. numba is imported on first use."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.data.dataset import Dataset
from exai_bench.explainers.base import Attributions, Builder, Explainer, ExplainerSpec, Task
from exai_bench.explainers.lime import Lime
from exai_bench.explainers.shap import KernelShap
from exai_bench.models.base import Model

CHECKED_BACKGROUND = 2
CHECKED_SAMPLES = 500

_limes: WeakKeyDictionary[Dataset, dict[object, Lime]] = WeakKeyDictionary()


def attribute(build: Builder, task: Task, X: Floats, *, stock: bool = False) -> Attributions:
    """Explain each row's predicted class. With `stock`, only the library's own calls are used."""
    if isinstance(build, ExplainerSpec) and build.build is Lime and not stock:
        build = partial(_shared_lime, **build.values)
    explainer = build(task)
    classes = task.model.predict(X)
    values, fallback = (None, "") if stock else _try_accelerated(explainer, X, classes)
    found = explainer.record(X, classes, explainer(X, classes) if values is None else values)
    return replace(found, accelerated=values is not None, fallback=fallback)


def accelerated(model: Model) -> Model:
    """Return the model with the fastest `predict_proba` that gives its own answers."""
    try:
        from exai_bench.accelerated.dispatch import AcceleratedModel

        return AcceleratedModel(model)
    except Exception:  # an unknown model, or a library whose internals have changed
        return model


def _try_accelerated(explainer: Explainer, X: Floats, classes: Ints) -> tuple[Floats | None, str]:
    """Return the explainer's values, or else None and, if there is a path that could not be taken, the reason."""
    if type(explainer) not in (KernelShap, Lime) or not np.isfinite(X).all():
        return None, ""
    try:
        from exai_bench.accelerated.dispatch import explain

        values, objection = explain(explainer, _smaller, np.asarray(X, np.float64), classes)
    except Exception as error:  # we read the libraries' internals, which any release may change
        values, objection = None, f"failed ({type(error).__name__}: {error})"
    return values, objection and f"The library was used, as our accelerated {explainer.algorithm} {objection}."


def _smaller(explainer: KernelShap | Lime) -> KernelShap | Lime:
    """Return the same explainer on a budget that is small enough for the check against the library."""
    if isinstance(explainer, Lime):
        smaller = copy(explainer)
        smaller.samples = min(explainer.samples, CHECKED_SAMPLES)
        return smaller
    return KernelShap(
        explainer.task, coalitions=explainer.coalitions, background=CHECKED_BACKGROUND, designs=explainer.designs
    )


def _shared_lime(task: Task, *, samples: int, **setup: Any) -> Lime:
    """Set LIME up once per data set, as its bins don't depend on the model."""
    built, key = _limes.setdefault(task.data, {}), tuple(setup.items())
    if key not in built:
        built[key] = Lime(task, samples=samples, **setup)
        del built[key].task  # or it would keep the data and the model alive
    explainer = copy(built[key])
    explainer.task, explainer.samples, explainer.probe_budget = task, samples, samples
    return explainer
