"""exai.toml: a project's data sets, models, explainers, thresholds and defaults."""

import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from exai_bench.data import BUILT_IN, Source
from exai_bench.errors import InputError, unknown
from exai_bench.explainers import EXPLAINERS
from exai_bench.models import MODELS
from exai_bench.options import Options
from exai_bench.paths import FIXTURES
from exai_bench.profile import Profile
from exai_bench.study import schema
from exai_bench.study.schema import COUNT, FLAG, NUMBER, TARGET, TEXT, TEXTS, Kind

Thresholds = dict[str, dict[str, float]]

SECTIONS = dict.fromkeys(("run", "datasets", "models", "explainers", "expect", "profile"), schema.TABLE)
DATASET = {"path": TEXT, "label": TEXT, "test": TEXT, "keep": TEXTS, "drop": TEXTS}
MODEL = {
    "file": TEXT,
    "factory": TARGET,
    "function": TARGET,
    "dataset": TEXT,
    "columns": TEXTS,
    "classes": schema.LABELS,
}
RUN_NAMES, RUN_PATHS = ("dataset", "model", "explainer", "metric"), ("data", "out", "cache", "baseline")
RUN = {
    "profile": TEXT,
    "seed": schema.INTEGER,
    **dict.fromkeys(RUN_NAMES, schema.NAMES),
    **dict.fromkeys(RUN_PATHS, TEXT),
    **dict.fromkeys(("stock", "gate_seconds"), FLAG),
}
PROFILE = {each.name: COUNT for each in fields(Profile) if each.name != "name"} | {
    "runs": schema.at_least(3),
    "folds": schema.at_least(2),
    "lime_samples": schema.at_least(10),
    **dict.fromkeys(("train_rows", "test_rows", "fold_rows"), schema.at_least(50)),
    "coalitions": Kind(f'{COUNT.text}, or "auto"', lambda value: value == "auto" or COUNT.holds(value)),
    "timed_counts": Kind(
        "a rising list of row counts",
        lambda value: value and schema.all_are(COUNT, value) and value == sorted(set(value)),
    ),
    "timing_budget": Kind("a number of seconds", lambda value: NUMBER.holds(value) and value >= 0),
}


@dataclass(frozen=True)
class ModelEntry:
    file: Path | None = None
    factory: str | None = None
    function: str | None = None
    dataset: str | None = None
    columns: list[str] | None = None
    classes: list[Any] | None = None


@dataclass(frozen=True)
class Config:
    folder: Path | None = None
    run: dict[str, Any] = field(default_factory=dict)
    datasets: dict[str, Source] = field(default_factory=dict)
    models: dict[str, ModelEntry] = field(default_factory=dict)
    explainers: dict[str, str] = field(default_factory=dict)  # where each function is
    expect: Thresholds = field(default_factory=dict)
    profile: dict[str, Any] = field(default_factory=dict)

    def completed(self, options: Options) -> Options:
        """The options, with this file's defaults for those that were not given."""
        unset = {each.name for each in fields(Options) if getattr(options, each.name) is each.default}
        return replace(options, **{name: value for name, value in self.run.items() if name in unset})


def read(named: str | None) -> Config:
    path = Path(named or "exai.toml")
    if not named and not path.exists():
        return Config()
    try:
        return parse(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.absolute().parent)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def parse(content: Mapping[str, Any], folder: Path) -> Config:
    def located(path: str) -> Path:
        return folder / Path(path).expanduser()

    schema.check("", content, SECTIONS)
    run = dict(schema.check("run", content.get("run", {}), RUN))
    run |= {name: ",".join(run[name]) for name in RUN_NAMES if isinstance(run.get(name), list)}
    run |= {name: str(located(run[name])) for name in RUN_PATHS if run.get(name, "none") != "none"}
    datasets = {
        name: Source(
            name,
            located(table["path"]),
            table.get("label"),
            located(table["test"]) if "test" in table else None,
            tuple(table.get("keep", ())),
            tuple(table.get("drop", ())),
        )
        for name, table in _entries(content, "datasets", DATASET, ["path"], BUILT_IN).items()
    }
    models = {
        name: _model(name, replace(ModelEntry(**table), file=table.get("file") and located(table["file"])), datasets)
        for name, table in _entries(content, "models", MODEL, ["file", "factory", "function"], MODELS).items()
    }
    explainers = _entries(content, "explainers", {"function": TARGET}, ["function"], EXPLAINERS)
    expect, defaults = content.get("expect", {}), default_thresholds()
    for name, table in schema.check("expect", expect, dict.fromkeys(defaults, schema.TABLE)).items():
        schema.check(f"expect.{name}", table, dict.fromkeys(defaults[name], NUMBER))
    profile = schema.check("profile", content.get("profile", {}), PROFILE)
    functions = {name: table["function"] for name, table in explainers.items()}
    return Config(folder, run, datasets, models, functions, expect, dict(profile))


def default_thresholds() -> Thresholds:
    return tomllib.loads((FIXTURES / "thresholds.toml").read_text(encoding="utf-8"))


def check_name(where: str, name: str, built_in: Collection[str]) -> None:
    if name.lower() in built_in:
        raise InputError(f"{where}: {name!r} is a built-in name. Choose another, such as 'my-{name}'.")
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise InputError(f"{where}: the name {name!r} may have only letters, digits, dots, dashes and underscores.")


def _entries(
    content: Mapping[str, Any], section: str, keys: Mapping[str, Kind], one_of: list[str], built_in: Collection[str]
) -> dict[str, dict[str, Any]]:
    entries = content.get(section, {})
    for name, table in entries.items():
        if not isinstance(table, dict):
            raise InputError(f"{section}.{name} must be in a table with a name, such as [{section}.mine].")
        check_name(f"[{section}.{name}]", name, built_in)
        if len(schema.check(f"{section}.{name}", table, keys).keys() & one_of) != 1:
            raise InputError(f"[{section}.{name}] needs {'exactly one of ' * (len(one_of) > 1)}{', '.join(one_of)}.")
    return entries


def _model(name: str, entry: ModelEntry, datasets: Collection[str]) -> ModelEntry:
    if entry.dataset not in (None, *(known := [*datasets, *BUILT_IN])):
        raise InputError(f"models.{name}.dataset: {unknown('data set', str(entry.dataset), known)}")
    if entry.factory and (entry.columns or entry.classes):
        raise InputError(f"[models.{name}]: columns and classes are for a fitted model; a factory's gets the data's.")
    if entry.factory or entry.dataset:
        return entry
    if len(datasets) > 1:
        raise InputError(f"[models.{name}] is fitted, so it needs dataset: one of {', '.join(datasets)}.")
    return replace(entry, dataset=next(iter(datasets), None))
