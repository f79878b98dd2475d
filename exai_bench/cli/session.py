"""The study as a pytest session that nothing of the user's own pytest set-up reaches."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent
from unittest.mock import patch

import psutil
import pytest

from exai_bench.cli.commands import COMPILED
from exai_bench.errors import InputError
from exai_bench.metrics import METRICS
from exai_bench.options import Options
from exai_bench.paths import BENCHMARKS, PACKAGE
from exai_bench.study.settings import Settings, resolve

ISOLATION = {"PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
CONFIGURATION = """
[pytest]
addopts = -p xdist -p benchmark -p exai_bench.plugin -p no:cacheprovider --noconftest --import-mode=importlib
    --assert=plain -q -rN --tb=short --benchmark-quiet
filterwarnings = ignore
"""
WORKER_BYTES = 2e9


class Terminal:
    """Puts the user's command in the results, and tells each cause of failure once, however many cells it costs."""

    def __init__(self, command: str) -> None:
        self.command = command

    def pytest_configure(self, config: pytest.Config) -> None:
        from exai_bench.plugin.session import COMMAND

        config.stash[COMMAND] = self.command

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        session.config.option.tbstyle = "no"  # only now, so that the reports hold their tracebacks

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        cells: dict[str, list[str]] = {}
        for report in terminalreporter.getreports("error") + terminalreporter.getreports("failed"):
            cells.setdefault(str(report.longrepr), []).append(report.nodeid.rpartition("::test_")[2])
        if cells:
            terminalreporter.section("failures")
        for cause, (first, *others) in sorted(cells.items(), key=lambda each: min(each[1])):
            terminalreporter.line(first + f" and {len(others)} more" * bool(others), red=True, bold=True)
            terminalreporter.line(indent(cause, "  "))


def run_study(options: Options, workers: int | None, command: str) -> int:
    if sys.flags.optimize:
        raise InputError("The expected properties are assertions, which -O and PYTHONOPTIMIZE turn off.")
    settings = resolve(options)  # refuses bad input before pytest starts

    compiled = {"NUMBA_CACHE_DIR": str(settings.cache / COMPILED)} if BENCHMARKS.is_relative_to(PACKAGE) else {}
    environment = compiled | dict(os.environ) | ISOLATION  # numba would write into the installed package
    with TemporaryDirectory(prefix="exai-bench-") as scratch, patch.dict(os.environ, environment):
        configuration = Path(scratch, "pytest.ini")
        configuration.write_text(CONFIGURATION, encoding="utf-8")
        arguments = [
            str(BENCHMARKS),
            f"--rootdir={BENCHMARKS}",
            f"--config-file={configuration}",
            f"--benchmark-storage={scratch}",
            f"--numprocesses={useful_workers(settings) if workers is None else workers}",
            *_as_arguments(settings.options),
        ]
        return int(pytest.main(arguments, plugins=[Terminal(command)]))


def useful_workers(settings: Settings) -> int:
    """As many as there are cores, memory and models for; none if that is one, as it would only start slowly."""
    from joblib import cpu_count

    shared_out = (key for metric in settings.metrics if not METRICS[metric].timed for key in settings.keys(metric))
    models = {(key.dataset, key.model) for key in shared_out if key.model}
    memory = int(psutil.virtual_memory().available // WORKER_BYTES)
    workers = min(cpu_count(only_physical_cores=True), memory, len(models))
    return workers if workers > 1 else 0


def _as_arguments(options: Options) -> list[str]:
    given = {name: value for name, value in asdict(options).items() if value is not None and value is not False}
    return [f"--exai-{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in given.items()]
