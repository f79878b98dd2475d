"""What a metric may ask of the cell that it measures."""

from collections.abc import Callable, Hashable
from typing import Protocol, TypeVar

from exai_bench.arrays import Floats
from exai_bench.data.dataset import Dataset
from exai_bench.explainers.base import Attributions, Explainer, Task
from exai_bench.metrics.explanations import Explanations
from exai_bench.models.base import Model
from exai_bench.profile import Profile

T = TypeVar("T")


class Subject(Protocol):
    """A data set with, if the metric has those axes, one model and one explainer."""

    @property
    def profile(self) -> Profile: ...

    @property
    def seed(self) -> int: ...

    @property
    def data(self) -> Dataset: ...

    @property
    def model(self) -> Model: ...

    def explanations(self) -> Explanations: ...

    def control(self) -> Explanations:
        """Random attributions for the same rows."""

    def importance(self) -> Floats:
        """The global importance of the explanations."""

    def task(self, run: int = 0) -> Task:
        """The model, seed and background of a run."""

    def build(self, task: Task) -> Explainer:
        """The explainer as its library offers it."""

    def explain(self, task: Task, X: Floats) -> Attributions: ...

    def train(self, data: Dataset) -> Model:
        """The same kind of model on other data. Raises `NotApplicable` if it came fitted."""

    def accelerated(self, model: Model) -> Model:
        """The model, for many predictions."""

    def per_model(self, name: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, made once for all explainers of this model."""

    def per_explainer(self, name: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, made once for all models under this explainer."""

    def each_model(self) -> dict[str, "Subject"]: ...

    def each_explainer(self) -> dict[str, "Subject"]: ...
