"""Which baselines a run answers to, and accepting a run as one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from exai_bench.errors import InputError
from exai_bench.metrics import METRICS
from exai_bench.paths import FIXTURES
from exai_bench.study import results
from exai_bench.study.drift import changed_packages, mismatch
from exai_bench.study.results import Results, all_cells, axes, find

KEPT = {  # what a baseline keeps of each kind of entry
    "datasets": ("fingerprint", "source", "train_rows", "test_rows", "features", "classes"),
    "models": ("dataset", "model", "predictions"),
    "explanations": ("dataset", "model", "explainer", "rows", "features_per_row",
                     "importance", "signed", "sketch", "noise"),
    "cells": ("dataset", "model", "explainer", "metric", "verdict", "score", "spread", "watched", "members"),
}  # fmt: skip


def default_path(fixtures: Path, run: Results) -> Path:
    seed = f"-seed{run['seed']}" if run["seed"] else ""
    return fixtures / "baselines" / f"{run['profile']}{seed}.json"


def defaults(project: Path, run: Results) -> tuple[list[Results], list[str]]:
    """The project's baseline and then ours, with notices of where they don't apply."""
    paths = dict.fromkeys(default_path(fixtures, run).resolve() for fixtures in (project / "fixtures", FIXTURES))
    found = {path: results.read(path) for path in paths if path.exists()}
    notices = [
        f"The baseline {path.name} does not apply: {reason}."
        for path, baseline in found.items()
        for reason in _mismatches(baseline, run)
    ]
    return list(found.values()), notices


def named(path: Path, run: Results) -> Results:
    baseline = results.read(path)
    reasons = _mismatches(baseline, run)
    if not baseline["datasets"].keys() & run["datasets"].keys():
        reasons.append(f"it has {', '.join(baseline['datasets'])}, and this run {', '.join(run['datasets'])}")
    if reasons:
        raise InputError(f"The baseline {path} does not apply: {reasons[0]}.")
    return baseline


def to_extend(path: Path, run: Results) -> Results | None:
    """What `path` holds already, which accepting a run must keep."""
    if not path.exists():
        return None
    if path.is_dir() or "created" in (baseline := results.read(path)):
        raise InputError(f"{path} holds the full results of a run, which accepting would overwrite. Name another file.")
    if reason := mismatch(baseline, run):
        raise InputError(f"This run can't be accepted into {path}: {reason}. Name another baseline file.")
    return baseline


def accept(run: Results, path: Path, *, seconds: bool) -> None:
    """Write the run's entries to the baseline at `path`, and keep those that it didn't touch."""
    if not run["complete"]:
        raise InputError("Nothing was accepted: the run did not finish.")
    if errors := [cell for cell in all_cells(run) if cell["verdict"] == "error"]:
        raise InputError(f"Nothing was accepted: {results.label(errors[0])} is in error ({len(errors)} in all).")
    if not any(cell["watched"] for cell in all_cells(run)):
        raise InputError("Nothing was accepted: the run measured no cell.")

    new: dict[str, Any] = {
        name: dict(run)[name] for name in ("format", "profile", "seed", "settings", "thresholds", "packages")
    }
    new["machine"] = {"id": run["machine"]["id"]} if seconds else {}
    new["datasets"] = {name: _slim("datasets", data) for name, data in run["datasets"].items()}
    new["models"] = [_slim("models", model) for model in run["models"]]
    new["explanations"] = [_explanation(each, run) for each in run["explanations"]]
    for section in ("cells", "analyses"):
        new[section] = [_timed(_slim("cells", cell), seconds) for cell in run[section]]
    if old := to_extend(path, run):
        _keep_the_rest(old, new)
    new["datasets"] = dict(sorted(new["datasets"].items()))
    results.write(new, path)


def _mismatches(baseline: Results, run: Results) -> list[str]:
    reasons = [mismatch(baseline, run, name) for name in run["datasets"] if name in baseline["datasets"]]
    return list(dict.fromkeys(filter(None, reasons)))


def _keep_the_rest(old: Any, new: dict[str, Any]) -> None:
    """Only entries of data that has since changed are let go, as they can no longer apply."""
    datasets = old["datasets"] | new["datasets"]
    current = {name for name, data in old["datasets"].items() if data["fingerprint"] == datasets[name]["fingerprint"]}
    new["datasets"], new["machine"] = datasets, new["machine"] or old["machine"]
    for cell in all_cells(old):
        versions = changed_packages(old["packages"] | cell.pop("packages", {}), new["packages"])
        if versions:
            cell["packages"] = {name: was for name, (was, _) in versions.items()}
        cell.update(_timed(dict(cell), seconds=old["machine"] == new["machine"]))  # type: ignore[typeddict-item]
    new["analyses"] = [
        entry for entry in new["analyses"] if entry["dataset"] not in current or not _covers_less(entry, old)
    ]
    for section in ("models", "explanations", "cells", "analyses"):
        kept = [entry for entry in old[section] if entry["dataset"] in current]
        new[section] = sorted({axes(entry): entry for entry in kept + new[section]}.values(), key=axes)


def _covers_less(analysis: Mapping[str, Any], old: Results) -> bool:
    """An analysis across part of the models must not replace the one across all of them."""
    was = find(old["analyses"], analysis)
    return was is not None and set(analysis.get("members", [])) < set(was.get("members", []))


def _explanation(entry: Mapping[str, Any], run: Results) -> dict[str, Any]:
    """`top` is there for whoever reviews the diff."""
    features = run["datasets"][entry["dataset"]]["features"]
    top = [features[index] for index in np.argsort(np.negative(entry["importance"]), kind="stable")[:5]]
    return _slim("explanations", entry) | {"top": top}


def _timed(cell: dict[str, Any], seconds: bool) -> dict[str, Any]:
    """Seconds differ in every run, so they are kept only where they are to be gated."""
    if seconds or not METRICS[cell["metric"]].timed:
        return cell
    watched = {name: figure for name, figure in cell["watched"].items() if name != "score"}
    return cell | {"score": None, "spread": 0.0, "watched": watched}


def _slim(kind: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _rounded(entry[name], 6 if kind == "models" else 4) for name in KEPT[kind] if name in entry}


def _rounded(value: Any, digits: int) -> Any:
    if isinstance(value, dict):
        return {name: _rounded(each, digits) for name, each in value.items()}
    if isinstance(value, list):
        return [_rounded(each, digits) for each in value]
    return float(f"{round(value, 9):.{digits}g}") + 0.0 if isinstance(value, float) else value
