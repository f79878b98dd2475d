"""Which models have a form."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from exai_bench.accelerated import ensembles, networks
from exai_bench.accelerated.form import Form, UnknownModel
from exai_bench.accelerated.neighbours import Neighbours
from exai_bench.accelerated.wrappers import HiddenForm, RuleForm, ScaffoldForm
from exai_bench.models.attack import BiasedRule, Hidden, Scaffold
from exai_bench.models.base import Model
from exai_bench.models.trained import Encoder, Trained

# By the name of the estimator's class, so that no library is imported for a model that does not use it.
PLAIN: dict[str, Callable[[Any], Form]] = {
    "RandomForestClassifier": ensembles.forest,
    "AdaBoostClassifier": ensembles.adaboost,
    "LGBMClassifier": ensembles.lightgbm,
}
ENCODED: dict[str, Callable[[Any, Encoder], Form]] = {
    "CalibratedClassifierCV": networks.svm,
    "KNeighborsClassifier": Neighbours,
    "MLPClassifier": networks.mlp,
    "Network": networks.network,
}

_forms: WeakKeyDictionary[Model, Form] = WeakKeyDictionary()


def form_of(model: Model) -> Form:
    """Raises `UnknownModel`. Types must match exactly, as a subclass may answer otherwise."""
    if type(model) is Hidden:
        return HiddenForm(form_of(model.model))
    if type(model) is BiasedRule:
        return RuleForm(model)
    if type(model) is Scaffold:
        return ScaffoldForm(model, form_of(model.hidden), form_of(model.detector.forest))
    if type(model) is not Trained:
        raise UnknownModel
    if model not in _forms:
        _forms[model] = _read(model)
    return _forms[model]


def _read(model: Trained) -> Form:
    kind = type(model.estimator).__name__
    if model.encoder is None and kind in PLAIN:
        return PLAIN[kind](model.estimator)
    if model.encoder is not None and kind in ENCODED:
        return ENCODED[kind](model.estimator, model.encoder)
    raise UnknownModel
