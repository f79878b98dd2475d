"""Which data sets a run has, and with which columns."""

import csv
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from exai_bench import data
from exai_bench.data import BUILT_IN, Dataset, Source
from exai_bench.data.names import loose, match
from exai_bench.errors import InputError, unknown
from exai_bench.options import Options
from exai_bench.study.config import Config
from exai_bench.study.recipes import Recipe

Data = Source | Dataset
Cut = Callable[[Data, list[str]], Data | None]  # the same rows with just these columns, if it has them


@dataclass
class Selection:
    datasets: dict[str, Data]
    notices: list[str] = field(default_factory=list)
    copies: dict[str, tuple[str, str]] = field(default_factory=dict)  # of a data set, for one model of other columns


def names(listed: str | None) -> list[str]:
    """A name that holds a comma goes in double quotes."""
    cells = (cell for line in csv.reader((listed or "").splitlines(), skipinitialspace=True) for cell in line)
    return list(dict.fromkeys(filter(None, map(str.strip, cells))))


def data_folder(named: str | os.PathLike[str] | None) -> Path:
    return Path(named or os.environ.get("EXAI_DATA") or "data").expanduser()


def select(options: Options, config: Config) -> Selection:
    folder, notices = data_folder(options.data), []
    if (options.data or os.environ.get("EXAI_DATA")) and not folder.is_dir():
        raise InputError(f"The data folder {folder} does not exist.")
    wanted = [options.dataset] if options.dataset and os.path.lexists(options.dataset) else names(options.dataset)
    if not wanted:
        wanted = [*config.datasets] or ["synthetic", *data.present(folder)]
        wanted += sorted({entry.dataset for entry in config.models.values() if entry.dataset} - set(wanted))
        absent = [] if config.datasets else [name for name in data.KNOWN if name not in wanted]
        notices = [f"{name} is absent. {data.KNOWN[name].how_to_get}" for name in absent]
    if options.label and all(name in (*BUILT_IN, *config.datasets) for name in wanted):
        raise InputError(f"--label is for a data set given as a path, and this run has only {', '.join(wanted)}.")
    sources = _adjusted([_locate(name, folder, options.label, config) for name in wanted], options)
    by_name: dict[str, Data] = {source.name: source for source in sources}
    if len(by_name) < len(sources):
        raise InputError(f"Two of the data sets {', '.join(wanted)} have the same name; name them in exai.toml.")
    return Selection(by_name, notices)


def _locate(name: str, folder: Path, label: str | None, config: Config) -> Source:
    if source := config.datasets.get(name):
        for key, path in (("path", source.path), ("test", source.test)):
            if path and not path.exists():
                raise InputError(f"datasets.{name}.{key}: There is no file or folder {path}.")
        return source
    path = Path(name).expanduser()
    if name not in BUILT_IN and path.name == name and not (path.suffix or path.exists()):
        raise unknown("data set", name, [*config.datasets, *BUILT_IN])
    return data.locate(name, folder, label)


def _adjusted(sources: list[Source], options: Options) -> list[Source]:
    """--keep and --drop hold for every set that is read from files; --test needs there to be just one."""
    read = [source.name for source in sources if not source.generated]
    for option in ("test", "keep", "drop"):
        if getattr(options, option) and not read:
            raise InputError(f"--{option} is for data that is read from files, and this run has only synthetic.")
    if options.test and len(read) > 1:
        raise InputError(f"--test is for one data set, and this run has {', '.join(read)}. Choose one with --dataset.")
    keep, drop = names(options.keep), names(options.drop)
    return [
        source
        if source.generated
        else replace(
            source,
            test=Path(options.test).expanduser() if options.test else source.test,
            keep=(*(column for column in source.keep if not match(column, drop)), *keep),
            drop=(*(column for column in source.drop if not match(column, keep)), *drop),
        )
        for source in sources
    ]


def with_columns(source: Data, columns: list[str]) -> Data | None:
    """None where the table can't give them: the model then fails alone, and names the column."""
    if isinstance(source, Source) and source.has_columns(columns):
        return replace(source, columns=tuple(columns))
    return None


def fit_to_models(selection: Selection, recipes: Mapping[str, Recipe], cut: Cut) -> Selection:
    """A data set gets the columns of its first fitted model. One that takes others gets a copy of its own."""
    fitted = Selection(dict(selection.datasets), list(selection.notices))
    for dataset, source in selection.datasets.items():
        shared: set[str] | None = None  # empty for the data's own choice of columns
        for model, recipe in recipes.items():
            if recipe.columns is None or recipe.dataset not in (None, dataset):
                continue
            columns = list(recipe.columns)
            if (suited := cut(source, columns) if columns else source) is None:
                continue
            if shared is None:
                shared, fitted.datasets[dataset] = set(map(loose, columns)), suited
                fitted.notices += [f"{dataset} has the columns that the model {model} takes."] * (suited is not source)
            elif shared != set(map(loose, columns)) and dataset != "synthetic":
                copy = f"{dataset}-for-{model}"
                fitted.datasets[copy], fitted.copies[copy] = replace(suited, name=copy), (dataset, model)
    return fitted
