"""Timing through pytest-benchmark, also under xdist, where it turns itself off."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from pytest_benchmark.utils import safe_dumps

from exai_bench.metrics.efficiency import Timer, stopwatch
from exai_bench.study.files import write_whole


def benchmark_timer(fixture: Any) -> Timer:
    """The fixture times one call, so each row count gets a copy of it, and a benchmark of its own."""
    if fixture.disabled:
        return stopwatch
    unused, fixture.params = copy.copy(fixture), None
    spare = [fixture]

    def timer(call: Callable[[], None], rows: int, rounds: int) -> list[float]:
        bench = spare.pop() if spare else copy.copy(unused)
        bench.name, bench.fullname = (f"{name}[rows={rows}]" for name in (unused.name, unused.fullname))
        bench.group, bench.params = f"{unused.params['cell'].dataset}, rows={rows}", unused.params["cell"]._asdict()
        bench.pedantic(call, rounds=rounds)
        return list(bench.stats.stats.data)

    return timer


def enable_benchmarks(config: pytest.Config) -> None:
    """The workers are gone by the time that the controller times anything."""
    benchmarks = config._benchmarksession  # type: ignore[attr-defined]
    benchmarks.disabled = config.getoption("benchmark_disable") and not config.getoption("benchmark_enable")
    benchmarks.xdist_benchmark_found = False


def save_benchmarks(config: pytest.Config, path: Path) -> str | None:
    """Gives the processor that took the timings, if there are any."""
    benchmarks = config._benchmarksession  # type: ignore[attr-defined]
    content = config.hook.pytest_benchmark_generate_json(
        config=config,
        benchmarks=benchmarks.benchmarks,
        include_data=True,
        machine_info=benchmarks.get_machine_info() if benchmarks.benchmarks else {},  # it takes a second
        commit_info={},
    )
    write_whole(path, safe_dumps(content, indent=1).encode())
    return content["machine_info"].get("cpu", {}).get("brand_raw")
