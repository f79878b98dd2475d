"""The study on the caller's models, without a pytest session."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from exai_bench import report
from exai_bench.api import given
from exai_bench.api.cells import run_cells
from exai_bench.api.loading import Table, listed, load, with_columns
from exai_bench.data import Dataset
from exai_bench.errors import InputError
from exai_bench.explainers import DEFAULT_EXPLAINERS, EXPLAINERS
from exai_bench.models import MODELS
from exai_bench.options import Options
from exai_bench.study import config, recipes, results
from exai_bench.study.results import FAILING, Results, all_cells
from exai_bench.study.run import Run
from exai_bench.study.settings import assemble
from exai_bench.study.sources import Selection, fit_to_models
from exai_bench.study.study import Study

if TYPE_CHECKING:
    from pandas import DataFrame

Location = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Evaluation:
    results: Results  # as in results.json

    @property
    def ok(self) -> bool:
        """Whether no cell failed, drifted or is in error."""
        return not any(cell["verdict"] in FAILING for cell in all_cells(self.results))

    def to_frame(self) -> "DataFrame":
        """One row per cell, as in results.csv."""
        import pandas as pd

        return pd.DataFrame(report.to_rows(self.results))

    def write(self, folder: Location) -> Path:
        """Write the results and the report, and return the report's path."""
        results.write(self.results, Path(folder, "results.json"))
        return report.write(self.results, Path(folder))

    def __repr__(self) -> str:
        return report.closing_table(self.results)

    def _repr_html_(self) -> str:
        return report.summary_html(self.results)


def evaluate(
    model: Any,
    data: "Dataset | Table",
    explainers: Any = tuple(DEFAULT_EXPLAINERS),
    *,
    metrics: Iterable[str] = (),
    label: str | None = None,
    profile: str = "quick",
    seed: int = 0,
    out: Location | None = None,
    expect: Mapping[str, Mapping[str, float]] | None = None,
    budget: Mapping[str, Any] | None = None,
    baseline: Location | None = None,
    cache: Location | None = None,
    stock: bool = False,
) -> Evaluation:
    """Hold explainers of a model to the study's expected properties.

    `model` and `explainers` are each one, a list, or a dictionary that names them. `expect` and `budget` are what
    `[expect]` and `[profile]` are in exai.toml, which is not read here.
    """
    tables = config.parse({"expect": dict(expect or {}), "profile": dict(budget or {})}, Path.cwd())
    models, chosen = given.by_name("model", model, MODELS, seed), given.by_name("explainer", explainers, EXPLAINERS)
    if not (models and chosen):
        raise InputError("It takes at least one model and one explainer.")
    options = Options(
        profile=profile,
        seed=seed,
        dataset="given",
        model=",".join(models),
        explainer=",".join(chosen),
        metric=",".join(listed(metrics)),
        baseline=None if baseline is None else os.fspath(baseline),
        cache=None if cache is None else os.fspath(cache),
        stock=stock,
    )
    coded = isinstance(data, Dataset)
    dataset = data if isinstance(data, Dataset) else load(data, label=label, profile=profile, seed=seed)
    own_models = {}
    for name, each in models.items():  # an unknown name is refused; a faulty model costs only its own cells
        make = partial(given.recipe, name, each, dataset, coded=coded)
        own_models[name] = make() if isinstance(each, str) else recipes.or_faulty(make)
    own_explainers = {name: given.builder(name, each) for name, each in chosen.items()}
    selection = fit_to_models(Selection({dataset.name: dataset}), own_models, partial(with_columns, anew=not coded))
    study = Study(assemble(options, tables, selection, own_models, own_explainers))
    run_cells(run := Run(study, options, command="exai_bench.evaluate"))
    evaluation = Evaluation(run.results)
    if out is not None:
        evaluation.write(out)
    return evaluation
