"""Whole runs, each in a fresh process, timed by the clock."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from speed.figure import Figure
from speed.inputs import Inputs
from speed.process import Usage, run

PYTEST = sys.executable, "-m", "pytest", "benchmarks"
UNTIMED = "-k", "not efficiency"


def startup(_: Inputs) -> Iterator[Figure]:
    """the command's help in 0.3 s and collection in 3 s; the best of three."""
    for work, command, goal in [
        ("exai-bench --help", (Path(sys.executable).with_name("exai-bench"), "--help"), 0.3),
        ("collecting the tests", (*PYTEST, "--collect-only"), 3),
    ]:
        yield Figure(work, min(run(*command).seconds for _ in range(3)), " s", at_most=goal)


def quick(inputs: Inputs) -> Iterator[Figure]:
    """`quick` on `synthetic` in 2 minutes, numba's compilation included, and in 15 s from a full cache."""
    with _folder() as folder:
        yield Figure("empty cache", _study(inputs, folder, "quick", "synthetic")[0].seconds, " s", at_most=120)
        again, _ = _study(inputs, folder, "quick", "synthetic", *UNTIMED)
        yield Figure("full cache, timings apart", again.seconds, " s", at_most=15)


def verdicts(inputs: Inputs) -> Iterator[Figure]:
    """every cell of `quick` has the same verdict with `--exai-stock`, timings apart."""
    for name in inputs.names:
        with _folder() as first, _folder() as second:
            _, ours = _study(inputs, first, "quick", name, *UNTIMED)
            _, theirs = _study(inputs, second, "quick", name, *UNTIMED, "--exai-stock")
        unlike = sorted(cell for cell in ours.keys() | theirs.keys() if ours.get(cell) != theirs.get(cell))
        yield Figure(
            f"{name}: verdicts that differ", len(unlike), at_most=0, note=" ".join([f"of {len(ours)}", *unlike])
        )


def standard(inputs: Inputs) -> Iterator[Figure]:
    """`standard` on the three real sets in 25 minutes and 3 GB a worker, from an empty cache."""
    with _folder() as folder:
        usage, _ = _study(inputs, folder, "standard", ",".join(inputs.names))
    yield Figure(", ".join(inputs.names), usage.seconds / 60, " min", at_most=25)
    yield Figure("peak memory of a worker", usage.gigabytes, " GB", at_most=3)


def stock(inputs: Inputs) -> Iterator[Figure]:
    """`standard` on the first data set is 5× faster than with `--exai-stock`."""
    with _folder() as first, _folder() as second:
        ours, _ = _study(inputs, first, "standard", inputs.names[0])
        theirs, _ = _study(inputs, second, "standard", inputs.names[0], "--exai-stock")
    note = f"{ours.seconds / 60:.1f} against {theirs.seconds / 60:.1f} minutes"
    yield Figure(inputs.names[0], theirs.seconds / ours.seconds, "×", at_least=5, note=note)


@contextmanager
def _folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="exai-speed-") as folder:
        yield Path(folder)


def _study(inputs: Inputs, folder: Path, profile: str, datasets: str, *more: str) -> tuple[Usage, dict[str, str]]:
    """With the study's and numba's caches in `folder`; also gives each cell's verdict."""
    out = Path(mkdtemp(dir=folder))
    options = {"profile": profile, "data": inputs.folder, "dataset": datasets, "cache": folder / "cache", "out": out}
    flags = [f"--exai-{name}={value}" for name, value in (options | {"label": inputs.label}).items() if value]
    usage = run(*PYTEST, "-n", "2", *flags, *more, fine=(0, 1), NUMBA_CACHE_DIR=str(folder / "numba"))
    cells = json.loads((out / "results.json").read_text(encoding="utf-8"))["cells"]
    if broken := [cell["reason"] for cell in cells if cell["verdict"] == "error"]:
        raise SystemExit(f"{len(broken)} cells raised, so the time says nothing. The first: {broken[0]}")
    axes = "metric", "dataset", "model", "explainer"
    return usage, {"-".join(str(cell.get(axis)) for axis in axes): cell["verdict"] for cell in cells}
