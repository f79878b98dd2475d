"""The data, models and explanations of a run, each made once and shared by all metrics."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from exai_bench import accelerated, data
from exai_bench.arrays import Floats, Ints
from exai_bench.data.dataset import Dataset
from exai_bench.data.sampling import balanced
from exai_bench.errors import NotApplicable
from exai_bench.explainers import EXPLAINERS, Attributions, Builder, Explainer, Task
from exai_bench.metrics.explanations import Explanations
from exai_bench.models import MODELS, Model
from exai_bench.progress import step
from exai_bench.seeds import derive, generator
from exai_bench.study.cache import Cache
from exai_bench.study.settings import Settings
from exai_bench.threads import one_thread

T = TypeVar("T")


class Study:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.cache = settings, Cache(settings.cache)
        self.datasets = {name: self._load(source) for name, source in settings.datasets.items()}
        settings.check(self.datasets)
        self.importances: dict[tuple[str, str | None, str | None], Floats] = {}  # as reported by workers

    def _load(self, source: data.Source | Dataset) -> Dataset:
        if isinstance(source, Dataset):
            return source
        profile, seed = self.settings.profile, self.settings.seed
        with step(f"reading {source.name}"):
            return self.cache.get(
                (source.name, source.digest(), profile, seed), lambda: data.load(source, profile, seed)
            )


@dataclass
class Trace:
    """What the explanations behind a result reported about themselves."""

    additivity_gap: float = 0.0
    fallback: str = ""

    def note(self, found: Attributions) -> Attributions:
        self.additivity_gap = float(np.maximum(self.additivity_gap, found.additivity_gap or 0))
        self.fallback = self.fallback or found.fallback
        return found


@dataclass
class Part:
    """The study as one cell sees it; this is the metrics' `Subject`."""

    study: Study
    dataset: str
    model_name: str | None = None
    explainer_name: str | None = None
    trace: Trace = field(default_factory=Trace)

    def __post_init__(self) -> None:
        self.settings, self.data = self.study.settings, self.study.datasets[self.dataset]
        self.profile, self.seed = self.settings.profile, self.settings.seed

    @property
    def model(self) -> Model:
        return self.per_model("model", lambda: self.settings.models[str(self.model_name)].train(self.data, self.seed))

    def train(self, data: Dataset) -> Model:
        recipe = self.settings.models[str(self.model_name)]
        if recipe.fitted:
            raise NotApplicable("the model came fitted, so it can't be trained again")
        return recipe.train(data, self.seed)

    def accelerated(self, model: Model) -> Model:
        return model if self.settings.stock else accelerated.accelerated(model)

    def task(self, run: int = 0) -> Task:
        return Task(self.model, self.data, self.profile, derive(self.seed, "run", run))

    def build(self, task: Task) -> Explainer:
        return self._builder()(task)

    def explain(self, task: Task, X: Floats) -> Attributions:
        return self.trace.note(accelerated.attribute(self._builder(), task, X, stock=self.settings.stock))

    def explanations(self) -> Explanations:
        runs, y = range(self.profile.runs), self.data.y_test
        rows = [balanced(y, self.profile.explained_rows, generator(self.seed, "rows", run)) for run in runs]
        local = rows[0][: self.profile.local_rows]
        found = [self._explained(rows[run], run) for run in runs]
        first = replace(found[0], values=found[0].values[: len(local)], classes=found[0].classes[: len(local)])
        local_runs = [first, *(self._explained(local, run) for run in runs[1:])]
        return Explanations(rows, found, local_runs, self._explained(local, 0, draw=1))

    def control(self) -> Explanations:
        return Part(self.study, self.dataset, self.model_name, "random").explanations()

    def importance(self) -> Floats:
        reported = self.study.importances.get((self.dataset, self.model_name, self.explainer_name))
        return self.explanations().importance if reported is None else reported

    def each_model(self) -> dict[str, "Part"]:
        return {
            name: Part(self.study, self.dataset, name, self.explainer_name)
            for name in self.settings.models_of(self.dataset)
        }

    def each_explainer(self) -> dict[str, "Part"]:
        return {name: Part(self.study, self.dataset, self.model_name, name) for name in self.settings.explainers}

    def per_model(self, name: Hashable, make: Callable[[], T]) -> T:
        return Part(self.study, self.dataset, model_name=self.model_name).once(name, make)

    def per_explainer(self, name: Hashable, make: Callable[[], T]) -> T:
        return Part(self.study, self.dataset, explainer_name=self.explainer_name).once(name, make)

    def once(self, name: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, made once for this data set, model and explainer."""

        def on_one_thread() -> T:
            with one_thread():
                return make()

        model, explainer = self.model_name, self.explainer_name
        own_model = model is not None and self.settings.models[model].train is not MODELS.get(model)
        own_explainer = explainer is not None and self._builder() is not EXPLAINERS.get(explainer)
        inputs = self.data.fingerprint, self.data.biased_rule, self.profile, self.seed, self.settings.stock
        return self.study.cache.get(
            (*inputs, model, explainer, name), on_one_thread, private=own_model or own_explainer
        )

    def _builder(self) -> Builder:
        return {**EXPLAINERS, **self.settings.explainers}[str(self.explainer_name)]

    def _explained(self, rows: Ints, run: int, draw: int = 0) -> Attributions:
        with step(f"{self.dataset} {self.model_name} {self.explainer_name}, run {run + 1} of {self.profile.runs}"):
            found = self.once(
                ("explained", run, draw, len(rows), rows.tobytes()),
                lambda: self.explain(replace(self.task(run), draw=draw), self.data.X_test[rows]),
            )
        return self.trace.note(found)
