"""What a fitted model tells of itself, whatever its library. No library is imported for a model that is not from it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from exai_bench.errors import InputError
from exai_bench.models.base import Units

FORESTS = ("RandomForestClassifier", "ExtraTreesClassifier", "DecisionTreeClassifier")
BOOSTED = ("LGBMClassifier", "XGBClassifier")


@dataclass(frozen=True)
class Native:
    estimator: Any
    predict: Callable[[Any], Any]
    columns: list[str] | None = None  # if it was fitted on named ones
    width: int | None = None
    classes: list[Any] | None = None
    categorical: list[int] = field(default_factory=list)  # the columns that must be pandas categories
    trees: tuple[Units, Callable[[Any], Any]] | None = None  # the outputs that Tree SHAP explains, where it can


def read(name: str, model: Any) -> Native:
    if getattr(model, "__name__", "") == "predict_proba" and hasattr(model, "__self__"):
        model = model.__self__
    if is_from(model, "lightgbm", "Booster"):
        return _lightgbm(Native(model, model.predict), model)
    if is_from(model, "xgboost", "Booster"):
        return _xgboost(Native(model, partial(_booster_outputs, model)), model, partial(_booster_outputs, model))
    if hasattr(model, "predict_proba"):
        return _estimator(model)
    if callable(model):
        return Native(model, model)
    if isinstance(model, dict):
        raise InputError(f"The model {name!r} is a dictionary, such as a state_dict. Give the model itself.")
    hint = " Put it in a CalibratedClassifierCV, or give a function of probabilities." * hasattr(model, "predict")
    raise InputError(f"The model {name!r} is a {type(model).__name__}, which has no predict_proba.{hint}")


def is_from(model: Any, library: str, kind: str) -> bool:
    return any(base.__name__ == kind and base.__module__.startswith(library) for base in type(model).__mro__)


def is_bare_ensemble(model: Any) -> bool:
    """By the exact type, as a subclass may answer otherwise than its trees."""
    kind = type(model)
    return kind.__name__ in FORESTS + BOOSTED and kind.__module__.startswith(("sklearn", "lightgbm", "xgboost"))


def _estimator(model: Any) -> Native:
    classes = getattr(model, "classes_", None)
    native = Native(
        model,
        model.predict_proba,
        _named(getattr(model, "feature_names_in_", None)),
        getattr(model, "n_features_in_", None),
        None if classes is None else list(classes),
    )
    if not is_bare_ensemble(model):
        return native
    if type(model).__name__ == "LGBMClassifier":
        return _lightgbm(native, model.booster_)
    if type(model).__name__ == "XGBClassifier":
        return _xgboost(native, model.get_booster(), model.predict)
    return replace(native, trees=("probability", model.predict_proba))


def _lightgbm(native: Native, booster: Any) -> Native:
    settings = booster.params
    categorical = settings.get("categorical_column") or settings.get("categorical_feature") or []
    return replace(
        native,
        columns=_named(booster.feature_name()),
        width=booster.num_feature(),
        categorical=list(categorical) if booster.pandas_categorical else [],
        trees=None if settings.get("linear_tree") else ("margin", partial(booster.predict, raw_score=True)),
    )


def _xgboost(native: Native, booster: Any, predict: Callable[..., Any]) -> Native:
    categorical = [column for column, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    plain_trees = not categorical and not re.search('"name": ?"(gblinear|dart)"', booster.save_config())
    return replace(
        native,
        columns=_named(booster.feature_names),
        width=booster.num_features(),
        categorical=categorical,
        trees=("margin", partial(predict, output_margin=True)) if plain_trees else None,
    )


def _booster_outputs(booster: Any, rows: Any, output_margin: bool = False) -> Any:
    from xgboost import DMatrix

    rounds = int(booster.attr("best_iteration") or -1) + 1  # 0 is all of them
    matrix = DMatrix(rows, enable_categorical=True)
    return booster.predict(matrix, output_margin=output_margin, iteration_range=(0, rounds))


def _named(columns: Iterable[object] | None) -> list[str] | None:
    """LightGBM makes up names for the columns of an array."""
    names = [] if columns is None else list(map(str, columns))
    return None if names == [f"Column_{position}" for position in range(len(names))] else names
