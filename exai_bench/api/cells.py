"""The study's own test functions, called without a pytest session."""

import warnings
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

from exai_bench.paths import BENCHMARKS
from exai_bench.progress import QUIET_SECONDS
from exai_bench.study.cell import Cell
from exai_bench.study.run import Run


def run_cells(run: Run) -> None:
    """Measure and record every cell of the run's settings."""
    settings, tests = run.study.settings, expected_properties()
    keys = [key for metric in settings.metrics for key in settings.keys(metric)]
    for key in tqdm(keys, unit="cell", delay=QUIET_SECONDS, leave=False):
        cell, raised = Cell(run.study, key), None
        try:
            with warnings.catch_warnings(action="ignore"):
                tests[key.metric](cell)
        except Exception as error:
            raised = error
        run.record(cell.outcome(raised))
    run.results["complete"] = True


def expected_properties() -> dict[str, Callable[[Cell], None]]:
    """By metric. They are compiled here so that -O can't take their assertions out."""
    tests: dict[str, Callable[[Cell], None]] = {}
    for file in sorted(BENCHMARKS.glob("test_*.py")):
        module: dict[str, Any] = {"__name__": file.stem}
        exec(compile(file.read_bytes(), file, "exec", optimize=0), module)
        for test in module.values():
            tests |= {mark.args[0]: test for mark in getattr(test, "pytestmark", ()) if mark.name == "exai"}
    return tests
