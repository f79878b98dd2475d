"""What a run is to do, from its options."""

import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from exai_bench import data
from exai_bench.data import Source
from exai_bench.data.dataset import Dataset
from exai_bench.errors import InputError, unknown
from exai_bench.explainers import DEFAULT_EXPLAINERS, EXPLAINERS, Builder
from exai_bench.metrics import METRICS
from exai_bench.models import MODELS, Trainer
from exai_bench.options import Options
from exai_bench.paths import FIXTURES
from exai_bench.profile import Profile
from exai_bench.study.cache import default_folder

T = TypeVar("T")
Thresholds = dict[str, dict[str, float]]


class Key(NamedTuple):
    """Names a cell. An analysis may lack a model or an explainer."""

    metric: str
    dataset: str
    model: str | None = None
    explainer: str | None = None

    @property
    def id(self) -> str:
        return "-".join(axis for axis in self[1:] if axis)


@dataclass(frozen=True)
class Recipe:
    """How a model of the study comes about."""

    train: Trainer
    fitted: bool = False  # `train` only wraps it, so it can't be trained on anything else
    dataset: str | None = None  # the only one that it applies to


@dataclass(frozen=True)
class Settings:
    profile: Profile
    seed: int
    datasets: Mapping[str, Source | Dataset]
    models: Mapping[str, Recipe]
    explainers: Mapping[str, Builder]
    metrics: list[str]
    thresholds: Thresholds
    cache: Path
    stock: bool = False
    project: Path = field(default_factory=Path.cwd)  # where reports and accepted baselines go
    notices: list[str] = field(default_factory=list)

    def models_of(self, dataset: str) -> list[str]:
        return [name for name, recipe in self.models.items() if recipe.dataset in (None, dataset)]

    def keys(self, metric: str | None) -> list[Key]:
        """The cells of one metric; with none, every data set × model × explainer."""
        axes = METRICS[metric or "sparsity"]
        return [
            Key(metric or "", dataset, model, explainer)
            for dataset in self.datasets
            if dataset == "synthetic" or not axes.synthetic_only
            for model in (self.models_of(dataset) if axes.per_model else [None])
            for explainer in (self.explainers if axes.per_explainer else [None])
        ]


def default_thresholds() -> Thresholds:
    return tomllib.loads((FIXTURES / "thresholds.toml").read_text(encoding="utf-8"))


def names(listed: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, (name.strip() for name in (listed or "").split(",")))))


def choose(kind: str, wanted: Collection[str], known: Mapping[str, T]) -> dict[str, T]:
    for name in wanted:
        if name not in known:
            raise unknown(kind, name, known)
    return {name: known[name] for name in known if name in wanted}


def resolve(options: Options) -> Settings:
    recipes = {name: Recipe(train) for name, train in MODELS.items()}
    metrics = names(options.metric)
    datasets, notices = _datasets(options)
    return Settings(
        profile=Profile.named(options.profile or "quick"),
        seed=options.seed or 0,
        datasets=datasets,
        models=choose("model", names(options.model) or recipes, recipes),
        explainers=choose("explainer", names(options.explainer) or DEFAULT_EXPLAINERS, EXPLAINERS),
        metrics=list(choose("metric", metrics + ["biased_rule"] * ("robustness" in metrics) or METRICS, METRICS)),
        thresholds=default_thresholds(),
        cache=Path(options.cache) if options.cache else default_folder(),
        stock=options.stock,
        notices=notices,
    )


def _datasets(options: Options) -> tuple[dict[str, Source], list[str]]:
    named_folder = options.data or os.environ.get("EXAI_DATA")
    folder, wanted, notices = Path(named_folder or "data"), names(options.dataset), []
    if named_folder and not folder.is_dir():
        raise InputError(f"The data folder {folder} does not exist.")
    if not wanted:
        wanted = ["synthetic", *data.present(folder)]
        notices = [f"{name} is absent. {known.how_to_get}" for name, known in data.KNOWN.items() if name not in wanted]
    sources = [
        replace(
            data.locate(name, folder, options.label),
            test=Path(options.test) if options.test else None,
            keep=tuple(names(options.keep)),
            drop=tuple(names(options.drop)),
        )
        for name in wanted
    ]
    by_name = {source.name: source for source in sources}
    if len(by_name) < len(sources):
        raise InputError(f"Two of the data sets {', '.join(wanted)} have the same name; name them in exai.toml.")
    return by_name, notices
