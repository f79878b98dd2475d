"""A user's unfitted estimator, which the study can train again and again."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from exai_bench.arrays import Floats
from exai_bench.data.dataset import Dataset
from exai_bench.errors import InputError, blamed
from exai_bench.models import adapters
from exai_bench.models.adapted import CustomModel
from exai_bench.models.base import Model
from exai_bench.models.inputs import FRAMES, Attempts, Form, Inputs


class Factory:
    """The trainer of what `make` returns: an estimator with `fit` and `predict_proba`."""

    def __init__(self, name: str, make: Callable[[], Any]) -> None:
        self.name, self.make = name, make

    def __call__(self, data: Dataset, seed: int) -> Model:
        return self._train(data, data, seed)

    def on(self, whole: Dataset) -> Callable[[Dataset, int], Model]:
        """Return the trainer for this data set, and for any subset of its rows or features."""
        return partial(self._train, whole)

    def _train(self, whole: Dataset, data: Dataset, seed: int) -> Model:
        if self.makes_trees():
            return self._fit(data, seed, ("an array",))
        if not set(data.features) < set(whole.features):
            return self._fit(data, seed, (*FRAMES, "an array"))
        return Padded(data, whole, lambda padded: self._fit(padded, seed, (*FRAMES, "an array")))

    def makes_trees(self) -> bool:
        return adapters.is_bare_ensemble(self._fresh(0))

    def _fresh(self, seed: int) -> Any:
        from sklearn.base import clone

        with blamed(f"The factory of the model {self.name!r} raised"):
            made = self.make()
            if not (hasattr(made, "fit") and hasattr(made, "predict_proba")):
                kind = type(made).__name__
                raise InputError(f"The model {self.name!r} is made as a {kind}, which lacks fit or predict_proba.")
            if not hasattr(made, "get_params"):
                return made
            made = clone(made)  # a factory may return the same object each time
            unset = (key for key, value in made.get_params().items() if key.endswith("random_state") and value is None)
            return made.set_params(**dict.fromkeys(unset, seed))

    def _fit(self, data: Dataset, seed: int, forms: tuple[Form, ...]) -> CustomModel:
        """Train on the first form of input that it takes, with classes numbered without gaps, as XGBoost wants."""
        class_of, y = np.unique(data.y_train, return_inverse=True)
        attempts = Attempts()
        for form in forms:
            estimator, inputs = self._fresh(seed), Inputs(data, form, list(range(len(data.features))))
            with attempts.given(form), warnings.catch_warnings(action="ignore"):
                estimator.fit(inputs(data.X_train), y.copy())
                return CustomModel(self.name, adapters.read(self.name, estimator), inputs, class_of)
        raise attempts.error(f"The model {self.name!r} raised in training.")


class Padded(Model):
    """A model trained with the removed columns held constant, as a Pipeline may ask for them by name or place."""

    def __init__(self, data: Dataset, whole: Dataset, fit: Callable[[Dataset], CustomModel]) -> None:
        self.kept, self.constant = [whole.features.index(name) for name in data.features], whole.X_train[0]
        X_train, X_test = self._pad(data.X_train), self._pad(data.X_test)
        self.model = fit(replace(data, features=whole.features, X_train=X_train, X_test=X_test))
        self.name = self.model.name

    def predict_proba(self, X: Floats) -> Floats:
        return self.model.predict_proba(self._pad(X))

    def _pad(self, X: Floats) -> Floats:
        padded = np.tile(self.constant, (len(X), 1))
        padded[:, self.kept] = X
        return padded
