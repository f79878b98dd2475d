"""What a run is to do, from its options and exai.toml."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from exai_bench.data.dataset import Dataset
from exai_bench.errors import InputError, unknown
from exai_bench.explainers import DEFAULT_EXPLAINERS, EXPLAINERS, Builder
from exai_bench.explainers.shap import count_coalitions
from exai_bench.metrics import METRICS
from exai_bench.options import Options
from exai_bench.profile import Profile
from exai_bench.study import recipes, sources
from exai_bench.study.cache import default_folder
from exai_bench.study.config import Config, Thresholds, default_thresholds, read
from exai_bench.study.recipes import Recipe
from exai_bench.study.sources import Data, Selection, names

T = TypeVar("T")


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
class Settings:
    profile: Profile
    seed: int
    datasets: Mapping[str, Data]
    models: Mapping[str, Recipe]
    explainers: Mapping[str, Builder]
    metrics: list[str]
    thresholds: Thresholds
    cache: Path
    stock: bool = False
    project: Path = field(default_factory=Path.cwd)  # where reports and accepted baselines go
    notices: list[str] = field(default_factory=list)
    options: Options = field(default_factory=Options)  # with the defaults from exai.toml
    copies: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # see `Selection`

    def models_of(self, dataset: str) -> list[str]:
        if dataset in self.copies:
            return [name for name in self.models if name == self.copies[dataset][1]]
        applying = (name for name, recipe in self.models.items() if recipe.dataset in (None, dataset))
        return [name for name in applying if (dataset, name) not in self.copies.values()]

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

    def check(self, datasets: Mapping[str, Dataset]) -> None:
        """Refuse, before any training, a budget that Kernel SHAP can't work with."""
        for key in (key for metric in self.metrics for key in self.keys(metric)):
            attacked = key.metric in ("robustness", "biased_rule")  # a black box, with the decoy as one more feature
            black_box = attacked or (key.model and self.models[key.model].black_box)
            if key.explainer == "kernel-shap" or (key.explainer == "shap" and black_box):
                decoy = bool({"robustness", "biased_rule"} & set(self.metrics))
                try:
                    count_coalitions(self.profile, len(datasets[key.dataset].features) + decoy)
                except InputError as error:
                    counted = ", counting the attack's decoy" * decoy
                    hint = "Set coalitions under [profile] in exai.toml, or choose the standard profile."
                    raise InputError(f"{key.dataset}{counted}: {error} {hint}") from None


def choose(kind: str, wanted: Collection[str], known: Mapping[str, T]) -> dict[str, T]:
    for name in wanted:
        if name not in known:
            raise unknown(kind, name, known)
    return {name: known[name] for name in known if name in wanted}


def resolve(options: Options) -> Settings:
    config = read(options.config)
    options = config.completed(options)
    if config.folder and str(config.folder) not in sys.path:
        sys.path.insert(0, str(config.folder))
    selection = sources.select(options, config)
    entries = {name: entry for name, entry in config.models.items() if entry.dataset in (None, *selection.datasets)}
    for name in names(options.model):
        if name in config.models and name not in entries:
            needed = config.models[name].dataset
            raise InputError(f"The model {name!r} is for the data set {needed}, which is not in this run.")
    # All of them, chosen or not, so that the columns of a data set don't depend on the choice.
    models = {name: recipes.of_entry(name, entry) for name, entry in entries.items()}
    explainers = {name: recipes.explainer_at(name, target) for name, target in config.explainers.items()}
    return assemble(options, config, sources.fit_to_models(selection, models, sources.with_columns), models, explainers)


def assemble(
    options: Options,
    config: Config,
    selection: Selection,
    own_models: Mapping[str, Recipe],
    own_explainers: Mapping[str, Builder],
) -> Settings:
    models, explainers, metrics = (
        {**recipes.BUILT_IN, **own_models},
        {**EXPLAINERS, **own_explainers},
        names(options.metric),
    )
    models = choose("model", names(options.model) or models, models)
    settings = Settings(
        profile=replace(Profile.named(options.profile or "quick"), **config.profile),
        seed=options.seed or 0,
        datasets=selection.datasets,
        models=models,
        explainers=choose("explainer", names(options.explainer) or [*DEFAULT_EXPLAINERS, *own_explainers], explainers),
        metrics=list(choose("metric", metrics + ["biased_rule"] * ("robustness" in metrics) or METRICS, METRICS)),
        thresholds={name: table | config.expect.get(name, {}) for name, table in default_thresholds().items()},
        cache=Path(options.cache) if options.cache else default_folder(),
        stock=options.stock,
        project=config.folder or Path.cwd(),
        notices=[*selection.notices, *(notice for recipe in models.values() for notice in recipe.notices)],
        options=options,
        copies=selection.copies,
    )
    settings = replace(
        settings, datasets={name: data for name, data in settings.datasets.items() if settings.models_of(name)}
    )
    if not any(map(settings.keys, settings.metrics)):
        raise InputError(
            f"No cell is left: {', '.join(settings.metrics)} does not apply to {', '.join(selection.datasets)}."
        )
    return settings
