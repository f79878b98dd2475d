"""Read a fitted model's columns, classes and trees. No library is imported for a model that is not from it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from exai_bench.errors import InputError
from exai_bench.models.base import Units

FORESTS = ("RandomForestClassifier", "ExtraTreesClassifier", "DecisionTreeClassifier")
BOOSTED = ("LGBMClassifier", "XGBClassifier")


@dataclass(frozen=True)
class EstimatorInfo:
    """What a fitted model declares about itself, in the same terms for every library."""

    estimator: Any
    predict: Callable[[Any], Any]
    columns: list[str] | None = None  # if it was fitted on named ones
    width: int | None = None
    classes: list[Any] | None = None
    categorical: list[int] = field(default_factory=list)  # the columns that must be pandas categories
    trees: tuple[Units, Callable[[Any], Any]] | None = None  # the outputs that Tree SHAP explains, where it can


def load_file(path: Path) -> Any:
    """Load a saved model. All formats but LightGBM's and XGBoost's own are pickles, which run code as they load."""
    with path.open("rb") as file:
        start = file.read(5)
    if start.startswith(b"tree"):
        from lightgbm import Booster

        return Booster(model_file=path)
    if start.startswith(b"{"):
        import xgboost

        return xgboost.Booster(model_file=path)
    if start.startswith(b"PK") or path.suffix in (".pt", ".pth"):
        import torch

        return torch.load(path, map_location="cpu", weights_only=False)
    import joblib

    return joblib.load(path)


def read(name: str, model: Any) -> EstimatorInfo:
    """Describe a model through the adapter of its library."""
    if getattr(model, "__name__", "") == "predict_proba" and hasattr(model, "__self__"):
        model = model.__self__
    if is_from(model, "lightgbm", "Booster"):
        return _lightgbm(EstimatorInfo(model, model.predict), model)
    if is_from(model, "xgboost", "Booster"):
        return _xgboost(EstimatorInfo(model, partial(_booster_outputs, model)), model, partial(_booster_outputs, model))
    if hasattr(model, "predict_proba"):
        return _sklearn(model)
    if callable(model):
        return EstimatorInfo(model, model)
    if isinstance(model, dict):
        raise InputError(f"The model {name!r} is a dictionary, such as a state_dict. Give the model itself.")
    advice = " Put it in a CalibratedClassifierCV, or give a function of probabilities."
    hint = advice if hasattr(model, "predict") else ""
    raise InputError(f"The model {name!r} is a {type(model).__name__}, which has no predict_proba.{hint}")


def is_from(model: Any, library: str, kind: str) -> bool:
    return any(base.__name__ == kind and base.__module__.startswith(library) for base in type(model).__mro__)


def is_bare_ensemble(model: Any) -> bool:
    """Tell by the exact type whether it is a tree ensemble, as a subclass may answer otherwise than its trees."""
    kind = type(model)
    return kind.__name__ in FORESTS + BOOSTED and kind.__module__.startswith(("sklearn", "lightgbm", "xgboost"))


def _sklearn(model: Any) -> EstimatorInfo:
    classes = getattr(model, "classes_", None)
    info = EstimatorInfo(
        model,
        model.predict_proba,
        _named(getattr(model, "feature_names_in_", None)),
        getattr(model, "n_features_in_", None),
        None if classes is None else list(classes),
    )
    if not is_bare_ensemble(model):
        return info
    if type(model).__name__ == "LGBMClassifier":
        return _lightgbm(info, model.booster_)
    if type(model).__name__ == "XGBClassifier":
        return _xgboost(info, model.get_booster(), model.predict)
    return replace(info, trees=("probability", model.predict_proba))


def _lightgbm(info: EstimatorInfo, booster: Any) -> EstimatorInfo:
    settings = booster.params
    categorical = settings.get("categorical_column") or settings.get("categorical_feature") or []
    return replace(
        info,
        columns=_named(booster.feature_name()),
        width=booster.num_feature(),
        categorical=list(categorical) if booster.pandas_categorical else [],
        trees=None if settings.get("linear_tree") else ("margin", partial(booster.predict, raw_score=True)),
    )


def _xgboost(info: EstimatorInfo, booster: Any, predict: Callable[..., Any]) -> EstimatorInfo:
    categorical = [column for column, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    plain_trees = not categorical and not re.search('"name": ?"(gblinear|dart)"', booster.save_config())
    return replace(
        info,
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
    """Return the column names, unless they are those that LightGBM makes up for an array."""
    names = [] if columns is None else list(map(str, columns))
    return None if names == [f"Column_{position}" for position in range(len(names))] else names
