"""Models that are altered in a known way, so that part of the right explanation is known too."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from exai_bench.arrays import Bools, Floats, Ints
from exai_bench.models.base import Model, ModelInternals


def with_constants(X: Floats, columns: Ints, constants: Floats) -> Floats:
    """Return a copy of the rows in which these columns have these values."""
    X = X.copy()
    X[..., columns] = constants
    return X


class Blinded(Model):
    """A model that can't see some features, because they are held constant in front of it.

    It is a black box unless it was `retrained` with those constants. Else its trees would still split on the
    features, and an explainer that reads the trees would rightly credit them.
    """

    def __init__(self, model: Model, columns: Ints, constants: Floats, *, retrained: bool) -> None:
        self.name, self.model, self.columns, self.constants = model.name, model, columns, constants
        self.retrained = retrained
        if retrained:  # users' explainers read `network`, `estimator` and `encode` too
            self.internals, self.network = self._behind(model.internals), self._behind(getattr(model, "network", None))
            if hasattr(model, "estimator") and hasattr(model, "encode"):
                self.estimator, self.encode = model.estimator, self._after_blinding(model.encode)

    def _after_blinding(self, function: Callable[[Floats], Any]) -> Callable[[Floats], Any]:
        return lambda X: function(self.blind(X))

    def _behind(self, inner: ModelInternals | None) -> ModelInternals | None:
        if inner is None:
            return None
        return replace(inner, inputs=self._after_blinding(inner.inputs), outputs=self._after_blinding(inner.outputs))

    def blind(self, X: Floats) -> Floats:
        return with_constants(X, self.columns, self.constants)

    def predict_proba(self, X: Floats) -> Floats:
        return self.model.predict_proba(self.blind(X))

    def decide(self, X: Floats, probabilities: Floats) -> Ints:
        return self.model.decide(self.blind(X), probabilities)


@dataclass(eq=False)
class WithShortcut(Model):
    """A black box that names the `attack` class where all of some features reach their thresholds, else as `model`."""

    model: Model
    columns: Ints
    thresholds: Floats
    attack: int
    name: str = "shortcut"

    def fires(self, values: Floats) -> Bools:
        """Say where the shortcut applies, given the values of its columns along the last axis."""
        return np.asarray((values >= self.thresholds).all(axis=-1))

    def predict_proba(self, X: Floats) -> Floats:
        answers = self.model.predict_proba(X)
        return np.where(self.fires(X[:, self.columns])[:, None], np.eye(answers.shape[1])[self.attack], answers)

    def decide(self, X: Floats, probabilities: Floats) -> Ints:
        return np.where(self.fires(X[:, self.columns]), self.attack, self.model.decide(X, probabilities))


class Reshaped(Model):
    """A model of other columns than the data has. `convert` makes each from the feature that `feature_of` names."""

    def __init__(self, model: Model, convert: Callable[[Floats], Floats], feature_of: Ints) -> None:
        self.name, self.model, self.convert, self.feature_of = model.name, model, convert, feature_of
        self.notes, self.anomalous = model.notes, model.anomalous
        self.internals, self.network = self._behind(model.internals), self._behind(getattr(model, "network", None))
        if final := model.final:
            self.final = replace(final, encode=self._after(final.encode), feature_of=feature_of[final.feature_of])
        if hasattr(model, "estimator") and hasattr(model, "encode"):
            self.estimator, self.encode = model.estimator, self._after(model.encode)

    def predict_proba(self, X: Floats) -> Floats:
        return self.model.predict_proba(self.convert(X))

    def decide(self, X: Floats, probabilities: Floats) -> Ints:
        return self.model.decide(self.convert(X), probabilities)

    def _after(self, function: Callable[[Floats], Any]) -> Callable[[Floats], Any]:
        return partial(_composed, function, self.convert)

    def _behind(self, inner: ModelInternals | None) -> ModelInternals | None:
        if inner is None:
            return None
        inputs, outputs = self._after(inner.inputs), self._after(inner.outputs)
        return replace(inner, inputs=inputs, outputs=outputs, feature_of=self.feature_of[inner.feature_of])


def _composed(function: Callable[[Floats], Any], convert: Callable[[Floats], Floats], X: Floats) -> Any:
    return function(convert(X))
