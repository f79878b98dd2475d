"""The results file: its shape, and reading and writing it. A baseline is one too, without the details."""

import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict, TypeVar

from exai_bench.errors import InputError
from exai_bench.study.files import write_whole

FORMAT = 1
Verdict = Literal["passed", "known", "failed", "drifted", "error", "skipped"]
FAILING = ("failed", "drifted", "error")
Entry = TypeVar("Entry", bound=Mapping[str, Any])


class DatasetResult(TypedDict):
    fingerprint: str  # of the prepared rows
    source: str  # of the files that they came from
    features: list[str]
    classes: list[str]
    categorical: list[int]
    train_rows: int
    test_rows: int
    class_rows: dict[str, list[int]]  # training and test rows
    dropped_columns: dict[str, str]
    counts: dict[str, int]
    notes: list[str]
    identifiers: list[str]
    planted: dict[str, list[str]]
    noise: list[str]


class ModelResult(TypedDict):
    dataset: str
    model: str
    predictions: list[float]  # a fingerprint that tells how far they moved
    notes: list[str]


class ExplanationResult(TypedDict):
    dataset: str
    model: str
    explainer: str
    algorithm: str
    units: str
    rows: int
    background_rows: int | None
    additivity_gap: float | None
    accelerated: bool
    fallback: str
    degenerate: float
    features_per_row: float  # with an attribution other than zero
    importance: list[float]  # per feature, as are the next three
    signed: list[float]  # the mean attribution
    sketch: list[float]  # a fingerprint that moves as far as a typical row's attribution does
    noise: list[float]  # how far a row's attribution moves when the explainer samples anew


class CellResult(TypedDict):
    metric: str
    dataset: str
    model: str | None
    explainer: str | None
    score: float | None  # none if skipped or in error
    interval: list[float] | None
    control: float | None
    spread: float
    watched: dict[str, float]
    verdict: Verdict
    reason: str
    fallback: str  # why the library stood in for an accelerated path
    detail: dict[str, Any]  # the further fields of the metric's record
    members: NotRequired[list[str]]  # of an analysis across models
    packages: NotRequired[dict[str, str]]  # in a baseline: those that were other than the file's when it was accepted


class Results(TypedDict):
    format: int
    complete: bool  # false while a run lasts, and if it was interrupted
    created: str
    command: str
    profile: str
    seed: int
    settings: dict[str, Any]  # the profile's
    stock: bool
    thresholds: dict[str, dict[str, float | None]]
    packages: dict[str, str]
    machine: dict[str, Any]
    notices: list[str]
    datasets: dict[str, DatasetResult]
    models: list[ModelResult]
    explanations: list[ExplanationResult]
    cells: list[CellResult]  # the six metrics
    analyses: list[CellResult]  # classifiers, the biased rule, comparisons across cells, ground truth


def all_cells(results: Results) -> list[CellResult]:
    return results["cells"] + results["analyses"]


def axes(entry: Mapping[str, Any]) -> tuple[str, ...]:
    """What tells an entry from the others of its list; entries are sorted by it."""
    return tuple(entry[axis] or "" for axis in ("dataset", "model", "explainer", "metric") if axis in entry)


def find(entries: Iterable[Entry], like: Mapping[str, Any]) -> Entry | None:
    """The entry on the same axes as `like`, which may have more: a cell finds its model's entry this way."""
    wanted = axes(like)
    return next((entry for entry in entries if (own := axes(entry)) == wanted[: len(own)]), None)


def label(cell: Mapping[str, Any]) -> str:
    """Such as `stability[nsl-kdd-rf-shap]`."""
    return f"{cell['metric']}[{'-'.join(filter(None, axes(cell)[:-1]))}]"


def read(path: Path) -> Results:
    """`path` is a results file, or the folder of a run."""
    file = path / "results.json" if path.is_dir() else path
    try:
        results = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f"Can't read {file}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{file} is not a results file: {error}.") from None
    if not isinstance(results, dict) or not isinstance(results.get("format"), int):
        raise InputError(f"{file} is not a results file: it has no format number.")
    if results["format"] != FORMAT:
        raise InputError(f"{file} has format {results['format']}, and this release reads {FORMAT}. Upgrade exai-bench.")
    needed: tuple[str, ...] = ("profile", "seed", "settings", "thresholds", "packages", "machine")
    needed += ("datasets", "models", "explanations", "cells", "analyses")
    if missing := [name for name in needed if name not in results]:
        raise InputError(f"{file} is not a whole results file: it lacks {', '.join(missing)}.")
    return results  # type: ignore[return-value]


def write(results: Mapping[str, Any], path: Path) -> None:
    write_whole(path, f"{_laid_out(results)}\n".encode())


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON for reading and for diffs: a list of numbers, or a record without lists, takes one line."""
    if not _has_list(value) or (isinstance(value, list) and not any(isinstance(each, dict | list) for each in value)):
        return json.dumps(_finite(value), ensure_ascii=False)
    inner = indent + " "
    if isinstance(value, dict):
        lines = [
            f"{inner}{json.dumps(key, ensure_ascii=False)}: {_laid_out(each, inner)}" for key, each in value.items()
        ]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    return "[\n" + ",\n".join(inner + _laid_out(each, inner) for each in value) + f"\n{indent}]"


def _has_list(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, dict) and any(map(_has_list, value.values())))


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
