"""A user's function as an explainer: `(model, dataset, X, classes, rng) -> rows × features`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from dataclasses import fields, replace
from typing import Any

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.data.dataset import Dataset
from exai_bench.errors import InputError, NotApplicable, blamed
from exai_bench.explainers.base import Explainer, Task
from exai_bench.explainers.shap import global_seed
from exai_bench.models.attack import DECOY
from exai_bench.models.base import Model, ModelInternals, Watched
from exai_bench.progress import progress

Function = Callable[[Any, Dataset, Floats, Ints, np.random.Generator], Any]
BLACK_BOX = "the explainer needs the model's insides, and this model is a black box"


class ModelView(Model):
    """The model as a user's explainer gets it. Asking for what it does not have skips the cell."""

    def __init__(self, model: Model) -> None:
        self.name, self.internals, self._model, self.asked = model.name, model.internals, model, False
        self._base: Any = model.model if isinstance(model, Watched) else model

    def predict_proba(self, X: Floats) -> Floats:
        self.asked = True
        return self._model.predict_proba(np.array(X, dtype=np.float64, ndmin=2))

    @property
    def estimator(self) -> Any:
        """The library's own object, which takes `inputs(X)`."""
        if not hasattr(self._base, "estimator"):
            raise NotApplicable(BLACK_BOX)
        return self.internals.estimator if self.internals else self._base.estimator

    def inputs(self, X: Floats) -> Any:
        if not hasattr(self._base, "encode"):
            raise NotApplicable(BLACK_BOX)
        return (self.internals.inputs if self.internals else self._base.encode)(X)

    @property
    def network(self) -> ModelInternals:
        """The torch module, with how its inputs and outputs stand for features and classes."""
        network = getattr(self._base, "network", None) or self.internals
        if network is None or network.algorithm != "deep":
            raise NotApplicable("the explainer needs a torch network, and this model is none")
        return network


class OwnExplainer(Explainer):
    """Calls the function once per row, so that no row's explanation can depend on its batch."""

    units = "unspecified"

    def __init__(self, name: str, function: Function, task: Task) -> None:
        self.algorithm, self.function, self.task = name, function, task
        self.model, self.data = ModelView(task.model), _protected(task.data)

    def __call__(self, X: Floats, classes: Ints) -> Floats:
        values = np.zeros(X.shape)
        for index, row in enumerate(progress(X, "rows")):
            try:
                values[index] = self._explain(self.data, row, classes[index])
            except InputError:
                if self._ignores_the_attack(row, classes[index]):
                    raise NotApplicable(BLACK_BOX) from None
                raise
        return values

    def _explain(self, data: Dataset, row: Floats, explained: int) -> Floats:
        seed, lead = self.task.row_seed(row), f"The explainer {self.algorithm!r}"
        with blamed(f"{lead} raised"), _seeded(seed):
            try:
                found = self.function(
                    self.model, data, np.array([row]), np.array([explained]), np.random.default_rng(seed)
                )
            except AttributeError as error:
                if error.obj is None and self.model.internals is None and error.name in _INSIDE:
                    raise NotApplicable(BLACK_BOX) from None
                raise
        with blamed(f"{lead} returned a {type(found).__name__} that is not numbers"):
            values = np.asarray(found.detach() if hasattr(found, "detach") else found, dtype=np.float64)
        if values.shape != (1, len(row)):
            what = "None" if found is None else f"the shape {values.shape}"
            raise InputError(f"{lead} returned {what} for one row. It must be rows × features: {(1, len(row))}.")
        return values[0]

    def _ignores_the_attack(self, row: Floats, explained: int) -> bool:
        """Whether it failed only on the decoy column, as a function does that holds a model of its own."""
        if self.data.features[-1] == DECOY and not self.model.asked:
            with suppress(InputError):
                self._explain(self.data.select(range(len(row) - 1)), row[:-1], explained)
                return not self.model.asked
        return False


_INSIDE = {each.name for each in fields(ModelInternals)} | set(vars(ModelInternals))


def _protected(data: Dataset) -> Dataset:
    """With read-only arrays, and lists of its own."""
    parts: dict[str, Any] = {}
    for each in fields(data):
        if isinstance(value := getattr(data, each.name), np.ndarray):
            parts[each.name] = np.broadcast_to(value, value.shape)
        else:
            parts[each.name] = deepcopy(value)
    return replace(data, **parts)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """A library that the function calls may draw from NumPy's or torch's global generator, rather than from `rng`."""
    with ExitStack() as restore:
        restore.enter_context(global_seed(seed))
        if torch := sys.modules.get("torch"):
            restore.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(seed)
        yield
