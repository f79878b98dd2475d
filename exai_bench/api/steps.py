"""Training and explaining, one step at a time, as the study does it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from exai_bench.accelerated import attribute
from exai_bench.api import given
from exai_bench.arrays import Floats
from exai_bench.data import Dataset
from exai_bench.errors import InputError
from exai_bench.explainers import EXPLAINERS, Attributions, Task
from exai_bench.models import MODELS, Model
from exai_bench.profile import Profile
from exai_bench.seeds import derive
from exai_bench.threads import one_thread


def train(model: Any, data: Dataset, *, profile: str = "quick", seed: int = 0) -> Model:
    """Train a built-in model, an unfitted estimator or a factory's on the data's training rows.

    The profile has had its say when the data was loaded.
    """
    _require_loaded(data)
    Profile.named(profile)
    ((name, model),) = given.by_name("model", [model], MODELS, seed).items()
    recipe = given.recipe(name, model, data)
    if recipe.fitted or isinstance(model, Model):
        raise InputError(f"The model {name!r} is trained already. Give it to explain or evaluate as it is.")
    with one_thread():
        trained = recipe.train(data, seed)
    given.trainings[trained] = given.Training(recipe, given.layout(data), seed)
    return trained


def explain(
    explainer: str | Callable[..., Any],
    model: Any,
    data: Dataset,
    X: Any,
    *,
    profile: str = "quick",
    seed: int = 0,
    stock: bool = False,
) -> Attributions:
    """Explain the predicted class of each row of `X`, as the first run of a study with this seed does."""
    _require_loaded(data)
    build = given.builder(*given.by_name("explainer", [explainer], EXPLAINERS).popitem())
    rows = _rows(X, data)
    with one_thread():
        if not isinstance(model, Model) or model in given.trainings:
            model = given.recipe(*given.by_name("model", [model], MODELS, seed).popitem(), data).train(data, seed)
        task = Task(model, data, Profile.named(profile), derive(seed, "run", 0))
        return attribute(build, task, rows, stock=stock)


def _require_loaded(data: object) -> None:
    if not isinstance(data, Dataset):
        raise InputError(f"The data must be what load gives, not a {type(data).__name__}.")


def _rows(X: Any, data: Dataset) -> Floats:
    wanted = f"X must be finite rows of {len(data.features)} numbers, as in data.X_test"
    if hasattr(X, "columns") and [str(name).strip() for name in X.columns] != data.features:
        raise InputError(f"{wanted}; a DataFrame's columns must be data.features.")
    try:
        rows = np.array(X, dtype=np.float64, ndmin=2)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}: {error}.") from None
    if rows.shape[1:] != (len(data.features),) or not len(rows) or not np.isfinite(rows).all():
        raise InputError(f"{wanted}; it has the shape {rows.shape}{', with NaN' * bool(np.isnan(rows).any())}.")
    return rows
