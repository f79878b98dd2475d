"""The specs of users' models, from an entry of exai.toml or from an object given to the Python interface.

A model that can't be loaded gets a spec that raises when it is trained, so that it costs only its own cells.
"""

import inspect
import pkgutil
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypedDict

import numpy as np
from msgspec import Meta

from exai_bench.arrays import Floats
from exai_bench.data.dataset import Dataset
from exai_bench.errors import InputError, blamed
from exai_bench.models.base import Model, ModelSpec, Provenance
from exai_bench.models.custom import Factory, Fitted, Wrapper, load_file
from exai_bench.seeds import digest
from exai_bench.validation import Target, Text, Texts

SOURCES = ("file", "factory", "function")  # an entry has exactly one of these keys


class ModelEntry(TypedDict, total=False):
    """The keys of `[models.NAME]` in exai.toml."""

    file: Text
    factory: Target
    function: Target
    dataset: Text
    columns: Texts
    classes: Annotated[list[str | int | float | bool], Meta(description="a list of labels")]


def spec_of_entry(name: str, entry: ModelEntry, folder: Path) -> ModelSpec:
    """Load the model that an entry names. Its file is relative to `folder`."""
    file = folder / Path(entry["file"]).expanduser() if "file" in entry else None
    target = entry.get("factory") or entry.get("function", "")

    def load() -> ModelSpec:
        with blamed(f"The model {name!r} can't be loaded from {file or target}"):
            found = load_file(file) if file else pkgutil.resolve_name(target)
        if "factory" in entry:
            return _factory_spec(name, found)
        return _fitted_spec(name, Fitted(found, columns=entry.get("columns"), classes=entry.get("classes")))

    with warnings.catch_warnings(record=True, action="always") as caught:
        spec = or_faulty(name, load)
    # A pickle from another release of its library may load, and answer otherwise.
    stale = [each for each in caught if "version" in str(each.message) and issubclass(each.category, UserWarning)]
    notices = tuple(f"Loading the model {name!r} warned: {' '.join(str(each.message).split())}" for each in stale[:1])
    return replace(spec, dataset=entry.get("dataset"), file=file, notices=notices)


def spec_of_object(name: str, model: Any, data: Callable[[], Dataset], *, coded: bool = True) -> ModelSpec:
    """Tell what kind of model a Python caller gave. `data` loads the data set, which only some kinds need.

    With `coded`, the caller has seen the data's codes, so a fitted model may have been trained on them.
    """
    if isinstance(model, Model) and model.provenance:
        return _trained_spec(name, model, model.provenance, data())
    if isinstance(model, Fitted):
        return _fitted_spec(name, model, coded=coded)
    if _looks_unfitted(model) and not _answers(model, data()):
        return _factory_spec(name, lambda: model)
    if _takes_nothing(model):
        return _factory_spec(name, model)
    return _fitted_spec(name, Fitted(model), coded=coded)


def or_faulty(name: str, make: Callable[[], ModelSpec]) -> ModelSpec:
    """Return the spec that `make` gives, or one that raises its error when the model is needed."""
    try:
        return make()
    except InputError as error:
        messages = str(error), error.shareable

    def fail(data: Dataset, seed: int) -> Model:
        raise InputError(*messages)

    return ModelSpec(name=name, train=fail, custom=True, version=None, black_box=False)


def train_with_provenance(spec: ModelSpec, data: Dataset, seed: int) -> Model:
    trainer = spec.trainer(data)
    model = trainer(data, seed)
    model.provenance = Provenance(spec.name, trainer, seed, spec.black_box, _layout(data), _hashes(data.X_train))
    return model


def without_seen_rows(data: Dataset, models: list[Provenance]) -> Dataset:
    """Return the data without the test rows that any of these models was trained on."""
    seen = frozenset().union(*(model.training_rows for model in models))
    unseen = np.array([digest(row) not in seen for row in data.X_test])
    if unseen.all():
        return data
    if not unseen.any():
        raise InputError(f"Every test row of {data.name} is a training row of the model. Give it other flows.")
    note = f"{(~unseen).sum():,} of {len(unseen):,} test rows are left out, as a model was trained on them."
    return replace(data, X_test=data.X_test[unseen], y_test=data.y_test[unseen], notes=[*data.notes, note])


def _fitted_spec(name: str, fitted: Fitted, *, coded: bool = False) -> ModelSpec:
    wrapper = Wrapper(name, fitted, coded=coded)
    columns, black_box = tuple(wrapper.columns or ()), wrapper.is_black_box()
    return ModelSpec(
        name=name, train=wrapper, custom=True, version=None, fitted=True, columns=columns, black_box=black_box
    )


def _factory_spec(name: str, make: Callable[[], Any]) -> ModelSpec:
    factory = Factory(name, make)
    black_box = not factory.makes_trees()
    return ModelSpec(name=name, train=factory, train_on=factory.on, custom=True, version=None, black_box=black_box)


def _trained_spec(name: str, model: Model, provenance: Provenance, own_data: Dataset) -> ModelSpec:
    """The spec gives the model itself on the data that it comes with, and trains its like on any other."""
    if _layout(own_data) != provenance.layout:
        raise InputError(f"The model {name!r} was trained on data with other features, codes or classes.")

    def train(data: Dataset, seed: int) -> Model:
        return model if data.fingerprint == own_data.fingerprint else provenance.trainer(data, provenance.seed)

    return ModelSpec(name=name, train=train, custom=True, version=None, columns=(), black_box=provenance.black_box)


def _layout(data: Dataset) -> object:
    """Return what a row's numbers and a model's answers mean."""
    return data.features, data.classes, {name: data.categories.get(name) for name in data.features}


def _hashes(X: Floats) -> frozenset[str]:
    return frozenset(map(digest, X))


def _answers(model: Any, data: Dataset) -> bool:
    """An estimator that wraps a trained model looks unfitted, but answers, and must not be trained anew."""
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
        except (TypeError, AttributeError):  # it is not one of scikit-learn's kind after all
            pass
    return False


def _takes_nothing(function: Any) -> bool:
    """A factory takes no arguments, whereas a function of probabilities takes rows."""
    with suppress(TypeError, ValueError):
        signature = inspect.signature(function)
        signature.bind()
        return inspect.isclass(function) or all(
            each.kind is not each.VAR_POSITIONAL for each in signature.parameters.values()
        )
    return False
