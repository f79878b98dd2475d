"""Chooses a model's evaluator, and uses it only where it gives the installed library's numbers."""

from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np

from exai_bench.accelerated import attack, dense, kernel_shap, knn, lime, trees
from exai_bench.accelerated.evaluator import Evaluator, UnknownModel
from exai_bench.arrays import Floats, Ints
from exai_bench.explainers.lime import Lime
from exai_bench.explainers.shap import KernelShap
from exai_bench.models.altered import Blinded, WithShortcut
from exai_bench.models.attack import BiasedRule, Hidden, Scaffold
from exai_bench.models.base import Model
from exai_bench.models.trained import Encoder, Trained
from exai_bench.threads import one_thread

TOLERANCE = 1e-4  # of a row's largest attribution
ROUNDING = 1e-9  # what two ways of computing a probability may differ by
CHECKED_ROWS = 128

PATHS: dict[type, Callable[..., Floats]] = {KernelShap: kernel_shap.explain, Lime: lime.explain}
# By the name of the estimator's class, so that no library is imported for a model that does not use it.
PLAIN: dict[str, Callable[[Any], Evaluator]] = {
    "RandomForestClassifier": trees.forest,
    "AdaBoostClassifier": trees.adaboost,
    "LGBMClassifier": trees.lightgbm,
}
ENCODED: dict[str, Callable[[Any, Encoder], Evaluator]] = {
    "CalibratedClassifierCV": dense.svm,
    "KNeighborsClassifier": knn.NearestNeighbours,
    "MLPClassifier": dense.mlp,
    "Network": dense.network,
}

_evaluators: WeakKeyDictionary[Model, Evaluator] = WeakKeyDictionary()
_objections: WeakKeyDictionary[Model, dict[Hashable, str]] = WeakKeyDictionary()


def evaluator_of(model: Model) -> Evaluator:
    """Return the model's evaluator or raise `UnknownModel`. Types must match exactly, as a subclass may differ."""
    if type(model) is Hidden:
        return attack.HiddenEvaluator(evaluator_of(model.model))
    if type(model) is BiasedRule:
        return attack.RuleEvaluator(model)
    if type(model) is Scaffold:
        return attack.ScaffoldEvaluator(model, evaluator_of(model.hidden), evaluator_of(model.detector.classifier))
    if type(model) is Blinded:
        return attack.BlindedEvaluator(model, evaluator_of(model.model))
    if type(model) is WithShortcut:
        return attack.ShortcutEvaluator(model, evaluator_of(model.model))
    if type(model) is not Trained:
        raise UnknownModel
    if model not in _evaluators:
        _evaluators[model] = _read(model)
    return _evaluators[model]


def _read(model: Trained) -> Evaluator:
    kind = type(model.estimator).__name__
    if model.encoder is None and kind in PLAIN:
        return PLAIN[kind](model.estimator)
    if model.encoder is not None and kind in ENCODED:
        return ENCODED[kind](model.estimator, model.encoder)
    raise UnknownModel


def explain(explainer: Any, smaller: Callable[[Any], Any], X: Floats, classes: Ints) -> tuple[Floats | None, str]:
    """Return the attributions, or else None and the check's objection, which is empty for an unknown model."""
    model = explainer.task.model
    try:
        evaluator = evaluator_of(model)
    except UnknownModel:
        return None, ""
    if objection := _cached(model, (explainer.algorithm, X.shape[1]), lambda: _check(smaller(explainer), evaluator)):
        return None, objection
    return PATHS[type(explainer)](explainer, evaluator, X, classes), ""


def _check(explainer: Any, evaluator: Evaluator) -> str:
    """Explain two training rows both ways. They are fixed, so that no batch has a say in the outcome."""
    data = explainer.task.data
    X = data.X_train[[np.argmin(data.y_train), np.argmax(data.y_train)]]
    classes = explainer.task.model.predict(X)
    with one_thread():  # or the neighbours' ties would be broken by the size of the batch
        gap = difference(PATHS[type(explainer)](explainer, evaluator, X, classes), explainer(X, classes))
    return "" if gap <= TOLERANCE else f"differed from it by {gap:.2g} of a row's largest value"


def difference(ours: Floats, theirs: Floats) -> float:
    """Return the largest difference in any row, as a share of that row's largest value."""
    sizes = np.maximum(np.abs(theirs).max(axis=1), ROUNDING / TOLERANCE)
    return float((np.abs(ours - theirs).max(axis=1) / sizes).max())


class AcceleratedModel(Model):
    """Predicts through the model's evaluator, unless that disagrees with the model on the first sizeable batch."""

    def __init__(self, model: Model) -> None:
        self.name, self.internals, self.model, self.evaluator = model.name, model.internals, model, evaluator_of(model)

    def predict_proba(self, X: Floats) -> Floats:
        question = "probabilities", X.shape[1:], len(X) >= CHECKED_ROWS  # a few rows vouch only for small batches
        if not len(X) or not np.isfinite(X).all() or _cached(self.model, question, lambda: self._check(X)):
            return self.model.predict_proba(X)
        return self.evaluator.predict_proba(X)

    def decide(self, X: Floats, probabilities: Floats) -> Ints:
        return self.model.decide(X, probabilities)

    def _check(self, X: Floats) -> str:
        rows = X[:: max(1, len(X) // CHECKED_ROWS)]
        theirs = self.model.predict_proba(rows)
        try:
            return "" if np.abs(self.evaluator.predict_proba(rows) - theirs).max() <= ROUNDING else "differs"
        except Exception as error:
            return repr(error)


def _cached(model: Model, question: Hashable, check: Callable[[], str]) -> str:
    """Run a check once per model and return its objection. Wrappers of the same parts share the outcome."""
    *others, owner = _parts(model)
    answers, key = _objections.setdefault(owner, {}), (question, *map(ref, others))
    if key not in answers:
        answers[key] = check()
    return answers[key]


def _parts(model: Model) -> list[Model]:
    if isinstance(model, Scaffold):
        return _parts(model.hidden) + _parts(model.detector.classifier)
    return _parts(model.model) if isinstance(model, Hidden | Blinded | WithShortcut) else [model]
