"""The tree ensembles. They take the columns as they are, with categories as codes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from exai_bench.arrays import Floats
from exai_bench.data.dataset import Dataset
from exai_bench.models.model import Inside, Model
from exai_bench.models.trained import Trained, balanced_weights


def rf(data: Dataset, seed: int) -> Model:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(100, max_depth=10, class_weight="balanced", random_state=seed)
    model = Trained("rf", forest.fit(data.X_train, data.y_train))
    model.inside = Inside("tree", forest, "probability", np.asarray, forest.predict_proba, *_in_order(data))
    return model


def lgbm(data: Dataset, seed: int) -> Model:
    from lightgbm import LGBMClassifier

    boosted = LGBMClassifier(
        n_estimators=100,
        reg_lambda=1,  # the default of 0 loses 5 points of accuracy on NSL-KDD
        class_weight="balanced",
        random_state=seed,
        deterministic=True,
        force_col_wise=True,
        n_jobs=1,
        verbose=-1,
    )
    model = Trained("lgbm", boosted.fit(data.X_train, data.y_train))
    margins: Callable[[Floats], Any] = partial(boosted.booster_.predict, raw_score=True, num_threads=1)
    model.inside = Inside("tree", boosted, "margin", np.asarray, margins, *_in_order(data))
    return model


def ada(data: Dataset, seed: int) -> Model:
    from sklearn.ensemble import AdaBoostClassifier

    stumps = AdaBoostClassifier(n_estimators=50, random_state=seed)
    return Trained("ada", stumps.fit(data.X_train, data.y_train, sample_weight=balanced_weights(data.y_train)))


def _in_order(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(len(data.classes)), np.arange(len(data.features))
