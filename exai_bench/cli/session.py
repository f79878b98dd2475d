"""The study as a pytest session that nothing of the user's own pytest set-up reaches."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psutil
import pytest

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


def run_study(options: Options, workers: int | None, command: str) -> int:
    if sys.flags.optimize:
        raise InputError("The expected properties are assertions, which -O and PYTHONOPTIMIZE turn off.")
    settings = resolve(options)  # refuses bad input before pytest starts

    class Command:
        def pytest_configure(self, config: pytest.Config) -> None:
            from exai_bench.plugin.controller import COMMAND

            config.stash[COMMAND] = command

    compiled = {"NUMBA_CACHE_DIR": str(settings.cache / "numba")} if BENCHMARKS.is_relative_to(PACKAGE) else {}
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
        return int(pytest.main(arguments, plugins=[Command()]))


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
