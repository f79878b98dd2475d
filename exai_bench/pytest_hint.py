"""The one hook that pytest loads unasked. It says why `--exai-*` options are unknown, which pytest can't."""

from collections.abc import Generator

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> Generator[None, None, None]:
    yield
    loaded = early_config.pluginmanager.has_plugin("exai_bench.plugin")
    if not loaded and any(argument.startswith("--exai-") for argument in args):
        raise pytest.UsageError(
            "The --exai options need exai-bench's plugin, which is not loaded. In a clone, name the tests, or pytest "
            "looks for them in an option's folder: pytest benchmarks --exai-data DIR. Elsewhere, add "
            "-p exai_bench.plugin."
        )
