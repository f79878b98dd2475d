"""Whole runs, each in a fresh process with an empty cache, timed by the clock."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np

from exai_bench.metrics import METRICS
from speed.figure import Figure
from speed.inputs import Inputs
from speed.process import Usage, run

COMMAND = Path(sys.executable).with_name("exai-bench")
UNTIMED = "--metric", ",".join(name for name, metric in METRICS.items() if not metric.timed)
WIDE_COLUMNS, WIDE_ROWS = 800, 5_000
OWN_CLASSES = 6
OWN_SETTINGS = """
[datasets.flows]
path = "train.csv"
test = "test.csv"
label = "verdict"

[models.detector]
file = "detector.joblib"
classes = {classes}
"""


def startup(_: Inputs) -> Iterator[Figure]:
    """The command's help in 0.3 s and collection in 3 s; the best of three."""
    for work, command, goal in [
        ("exai-bench --help", (COMMAND, "--help"), 0.3),
        ("collecting the tests", (sys.executable, "-m", "pytest", "benchmarks", "--collect-only"), 3),
    ]:
        yield Figure(work, min(run(*command).seconds for _ in range(3)), " s", at_most=goal)


def quick(_: Inputs) -> Iterator[Figure]:
    """`quick` on `synthetic` in 40 s, numba's compilation included, and in 15 s from a full cache."""
    with _folder() as folder:
        yield Figure("empty cache", _study(folder, "--dataset", "synthetic")[0].seconds, " s", at_most=40)
        again, _verdicts = _study(folder, "--dataset", "synthetic", *UNTIMED)
        yield Figure("full cache, timings apart", again.seconds, " s", at_most=15)


def wide(_: Inputs) -> Iterator[Figure]:
    """`quick` with `rf` and every metric on 800 generated columns, in 2 minutes and 2 GB a worker."""
    rng, y = np.random.default_rng(0), np.arange(WIDE_ROWS) % 3
    X = rng.lognormal(size=(WIDE_ROWS, WIDE_COLUMNS))
    X[:, :12] *= np.where(np.arange(12) % 3 == y[:, None], 6, 1)  # each class has four large columns
    with _folder() as folder:
        header = ",".join([*(f"feature_{column}" for column in range(WIDE_COLUMNS)), "label"])
        np.savetxt(folder / "wide.csv", np.column_stack([X, y]), "%.4g", ",", header=header, comments="")
        usage, _verdicts = _study(folder, "--dataset", folder / "wide.csv", "--label", "label", "--model", "rf")
    yield Figure("800 columns", usage.seconds, " s", at_most=120, note=usage.note)
    yield Figure("peak memory of a worker", usage.gigabytes, " GB", at_most=2)


def own_quick(inputs: Inputs) -> Iterator[Figure]:
    """On a user's XGBoost Pipeline, `quick` in 20 s and again in 10 s, and `advise` in 60 s."""
    with _own_project(inputs) as (folder, options):
        yield from _twice(folder, "quick", 20, *options)
        with _folder() as empty:
            usage, _ = _study(empty, *options, "--latency", "50ms", command="advise")
    yield Figure("advise", usage.seconds, " s", at_most=60, note=usage.note)


def own_standard(inputs: Inputs) -> Iterator[Figure]:
    """On a user's XGBoost Pipeline, `standard` in 4 minutes and again in 10 s."""
    with _own_project(inputs) as (folder, options):
        yield from _twice(folder, "standard", 240, *options)


def verdicts(inputs: Inputs) -> Iterator[Figure]:
    """Every cell of `quick` has the same verdict with `--stock`, timings apart."""
    for name in inputs.names:
        with _folder() as folder:
            options = *_data_options(inputs, name), *UNTIMED
            (_, ours), (_, theirs) = _study(folder, *options), _study(folder, *options, "--stock")
        unlike = sorted(cell for cell in ours.keys() | theirs.keys() if ours.get(cell) != theirs.get(cell))
        note = " ".join([f"of {len(ours)}", *unlike])
        yield Figure(f"{name}: verdicts that differ", len(unlike), at_most=0, note=note)


def standard(inputs: Inputs) -> Iterator[Figure]:
    """`standard` on the three real sets in 8 minutes and 3 GB a worker."""
    with _folder() as folder:
        usage, _ = _study(folder, "--profile", "standard", *_data_options(inputs, *inputs.names))
    yield Figure(", ".join(inputs.names), usage.seconds / 60, " min", at_most=8)
    yield Figure("peak memory of a worker", usage.gigabytes, " GB", at_most=3)


def stock(inputs: Inputs) -> Iterator[Figure]:
    """`standard` on the first data set is 5× faster than with `--stock`."""
    options = "--profile", "standard", *_data_options(inputs, inputs.names[0])
    with _folder() as folder:
        (ours, _), (theirs, _) = _study(folder, *options), _study(folder, *options, "--stock")
    note = f"{ours.seconds / 60:.1f} against {theirs.seconds / 60:.1f} minutes"
    yield Figure(inputs.names[0], theirs.seconds / ours.seconds, "×", at_least=5, note=note)


def _twice(folder: Path, profile: str, goal: float, *options: str | Path) -> Iterator[Figure]:
    for work, limit, more in (profile, goal, ()), (f"{profile} again, timings apart", 10, UNTIMED):
        usage, _ = _study(folder, "--profile", profile, *options, *more)
        yield Figure(work, usage.seconds, " s", at_most=limit, note=usage.note)


@contextmanager
def _folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="exai-speed-") as folder:
        yield Path(folder)


@contextmanager
def _own_project(inputs: Inputs) -> Iterator[tuple[Path, tuple[str | Path, ...]]]:
    """Save the first data set's most frequent classes, a detector of them and exai.toml. Give the options too."""
    import joblib

    from speed.detectors import xgboost_pipeline

    data = next(inputs.datasets())
    kept = np.sort(np.argsort(-np.bincount(data.y_train))[:OWN_CLASSES])
    train, names = np.isin(data.y_train, kept), np.array(data.classes)
    with _folder() as folder:
        for file, X, y in ("train.csv", data.X_train, data.y_train), ("test.csv", data.X_test, data.y_test):
            data.to_frame(X).assign(verdict=names[y])[np.isin(y, kept)].to_csv(folder / file, index=False)
        fewer = replace(data, X_train=data.X_train[train], y_train=np.searchsorted(kept, data.y_train[train]))
        joblib.dump(xgboost_pipeline(fewer), folder / "detector.joblib")
        (folder / "exai.toml").write_text(OWN_SETTINGS.format(classes=names[kept].tolist()), encoding="utf-8")
        yield folder, ("--config", folder / "exai.toml", "--dataset", "flows", "--model", "detector")


def _data_options(inputs: Inputs, *names: str) -> list[str | Path]:
    options: list[str | Path] = ["--data", inputs.folder, "--dataset", ",".join(names)]
    return [*options, "--label", inputs.label] if inputs.label else options


def _study(folder: Path, *options: str | Path, command: str = "run") -> tuple[Usage, dict[str, str]]:
    """Run a study on two workers, with its own and numba's caches in `folder`. Also return each cell's verdict."""
    out = Path(mkdtemp(dir=folder))
    places = "--cache", folder / "cache", "--out", out, "--baseline", "none"
    usage = run(COMMAND, command, "-n", "2", *places, *options, fine=(0, 1), NUMBA_CACHE_DIR=str(folder / "numba"))
    results = json.loads((out / "results.json").read_text(encoding="utf-8"))
    cells = [*results["cells"], *results["analyses"]]
    if broken := [cell["reason"] for cell in cells if cell["verdict"] == "error"]:
        raise SystemExit(f"{len(broken)} cells raised, so the time says nothing. The first: {broken[0]}")
    axes = "metric", "dataset", "model", "explainer"
    return usage, {"-".join(str(cell.get(axis)) for axis in axes): cell["verdict"] for cell in cells}
