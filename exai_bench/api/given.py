"""What was handed to a function of the API: a name, one of our models, or something of the user's."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any
from weakref import WeakKeyDictionary

from exai_bench.data import Dataset
from exai_bench.errors import InputError
from exai_bench.explainers import EXPLAINERS, Builder
from exai_bench.models import Model
from exai_bench.models.custom import Fitted, Wrapper
from exai_bench.study import recipes
from exai_bench.study.config import check_name
from exai_bench.study.recipes import Recipe
from exai_bench.study.settings import choose


@dataclass(frozen=True)
class Training:
    """How `train` made a model, so that the study can do it again."""

    recipe: Recipe
    layout: object
    seed: int


trainings: WeakKeyDictionary[Model, Training] = WeakKeyDictionary()


def layout(data: Dataset) -> object:
    """What a row's numbers and a model's answers mean."""
    return data.features, data.classes, {name: data.categories.get(name) for name in data.features}


def recipe(name: str, model: Any, data: Dataset, *, coded: bool = True) -> Recipe:
    if isinstance(model, str):
        return choose("model", [model], recipes.BUILT_IN)[model]
    if isinstance(model, Model) and model in trainings:
        return _trained(name, model, data)
    if isinstance(model, Fitted):
        return recipes.of_fitted(name, model, coded=coded)
    if _looks_unfitted(model) and not _answers(model, data):
        return recipes.of_factory(name, lambda: model)
    if _takes_nothing(model):
        return recipes.of_factory(name, model)
    return recipes.of_fitted(name, Fitted(model), coded=coded)


def builder(name: str, explainer: str | Callable[..., Any]) -> Builder:
    if isinstance(explainer, str):
        return choose("explainer", [explainer], EXPLAINERS)[explainer]
    if not callable(explainer):
        raise InputError(f"An explainer must be a name or a function, not a {type(explainer).__name__}.")
    return recipes.explainer_of(name, explainer)


def by_name(kind: str, given: Any, built_in: Collection[str], seed: int = 0) -> dict[str, Any]:
    """One thing, a list of them, or a dictionary that names them. A user's never gets a built-in name."""
    if isinstance(given, Mapping):
        for name, thing in given.items():
            if not (isinstance(thing, str) and thing == name):
                check_name(f"The {kind}s", str(name), built_in)
        return {str(name): thing for name, thing in given.items()}
    things = given if isinstance(given, list | tuple) else [given]
    named = {thing: thing for thing in things if isinstance(thing, str)}
    for thing in (thing for thing in things if not isinstance(thing, str)):
        stem = _name(kind, thing, built_in, seed)
        candidates = chain([stem], (f"{stem}-{number}" for number in count(2)))
        named[next(name for name in candidates if name not in named)] = thing
    return named


def _name(kind: str, thing: Any, built_in: Collection[str], seed: int) -> str:
    if isinstance(thing, Model) and thing in trainings:
        return thing.name + f"-seed{trainings[thing].seed}" * (trainings[thing].seed != seed)
    thing = thing.model if isinstance(thing, Fitted) else getattr(thing, "func", thing)
    name = str(getattr(thing, "__name__", type(thing).__name__))
    name = name if re.fullmatch(r"\w+", name) else kind
    return f"my-{name}" if name.lower() in built_in else name


def _trained(name: str, model: Model, own_data: Dataset) -> Recipe:
    """The model itself on the data that it comes with, and one of its kind on other rows or columns."""
    training = trainings[model]
    if layout(own_data) != training.layout:
        raise InputError(f"The model {name!r} was trained on data with other features, codes or classes.")

    def train(data: Dataset, seed: int) -> Model:
        return model if data.fingerprint == own_data.fingerprint else training.recipe.train(data, training.seed)

    return replace(training.recipe, train=train, columns=())


def _answers(model: Any, data: Dataset) -> bool:
    """An estimator that wraps a trained model looks unfitted, and must not be trained anew."""
    try:
        return bool(Wrapper("", Fitted(model), coded=True)(data))
    except InputError:
        return False


def _looks_unfitted(model: Any) -> bool:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    if hasattr(model, "get_params") and not inspect.isclass(model):
        try:
            check_is_fitted(model)
        except NotFittedError:
            return True
        except (TypeError, AttributeError):  # not one of scikit-learn's kind after all
            pass
    return False


def _takes_nothing(function: Any) -> bool:
    """A factory does; a function of probabilities takes rows."""
    with suppress(TypeError, ValueError):
        signature = inspect.signature(function)
        signature.bind()
        return inspect.isclass(function) or all(
            each.kind is not each.VAR_POSITIONAL for each in signature.parameters.values()
        )
    return False
