"""How each model and explainer of a run comes about. A user's that can't be loaded fails only where it is used."""

import pkgutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from exai_bench.data.dataset import Dataset
from exai_bench.errors import InputError, blamed
from exai_bench.explainers import Builder, Explainer, Task
from exai_bench.explainers.custom import OwnExplainer
from exai_bench.models import MODELS, Model, Trainer
from exai_bench.models.custom import Factory, Fitted, Wrapper, load_file
from exai_bench.study.config import ModelEntry

READ_BY_SHAP = ("rf", "lgbm", "dnn", "cnn")  # Tree or Deep SHAP explains these


@dataclass(frozen=True)
class Recipe:
    """How a model of the study comes about."""

    train: Trainer
    fitted: bool = False  # `train` only wraps it, so it can't be trained on anything else
    dataset: str | None = None  # the only one that it applies to
    columns: tuple[str, ...] | None = None  # those that it insists on; empty for the ones that the data chooses
    black_box: bool = False  # known beforehand to need Kernel SHAP
    notices: tuple[str, ...] = ()


BUILT_IN = {name: Recipe(train, black_box=name not in READ_BY_SHAP) for name, train in MODELS.items()}


def of_fitted(name: str, fitted: Fitted, *, coded: bool = False) -> Recipe:
    wrapper = Wrapper(name, fitted, coded=coded)
    return Recipe(wrapper, fitted=True, columns=tuple(wrapper.columns or ()), black_box=wrapper.is_black_box())


def of_factory(name: str, make: Callable[[], Any]) -> Recipe:
    factory = Factory(name, make)
    return Recipe(factory, black_box=not factory.makes_trees())


def or_faulty(make: Callable[[], Recipe]) -> Recipe:
    try:
        return make()
    except InputError as error:
        message = str(error)

    def fail(data: Dataset, seed: int) -> Model:
        raise InputError(message)

    return Recipe(fail)


def of_entry(name: str, entry: ModelEntry) -> Recipe:
    def load() -> Recipe:
        with blamed(f"The model {name!r} can't be loaded from {entry.file or entry.factory or entry.function}"):
            found = load_file(entry.file) if entry.file else pkgutil.resolve_name(str(entry.factory or entry.function))
        if entry.factory:
            return of_factory(name, found)
        return of_fitted(name, Fitted(found, columns=entry.columns, classes=entry.classes))

    with warnings.catch_warnings(record=True, action="always") as caught:
        recipe = or_faulty(load)
    # A pickle from another release of its library may load, and answer otherwise.
    stale = [each for each in caught if "version" in str(each.message) and issubclass(each.category, UserWarning)]
    notices = tuple(f"Loading the model {name!r} warned: {' '.join(str(each.message).split())}" for each in stale[:1])
    return replace(recipe, dataset=entry.dataset, notices=notices)


def explainer_at(name: str, target: str) -> Builder:
    def build(task: Task) -> Explainer:
        with blamed(f"The explainer {name!r} can't be loaded from {target}"):
            function = pkgutil.resolve_name(target)
        return OwnExplainer(name, function, task)

    return build


def explainer_of(name: str, function: Callable[..., Any]) -> Builder:
    return partial(OwnExplainer, name, function)
