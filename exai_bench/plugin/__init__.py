"""The study as pytest tests. Loaded only on request: `-p exai_bench.plugin`, or `pytest_plugins` in a conftest.py.

Nothing heavy is imported, and nothing changes, until a collected test asks for the `cell` fixture.
"""

from dataclasses import fields
from typing import TYPE_CHECKING

import pytest

from exai_bench.options import Options

if TYPE_CHECKING:
    from exai_bench.study.cell import Cell


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("exai", "exai-bench")
    for option in fields(Options):
        group.addoption(f"--exai-{option.name.replace('_', '-')}", default=option.default, **option.metadata)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "exai(metric): the test states that metric's expected property, and gets a verdict"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    """xdist's controller collects too. It refuses bad input before any worker starts, and later runs the timings."""
    if session.config.pluginmanager.has_plugin("dsession"):
        session.perform_collect()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "cell" in metafunc.fixturenames:
        from exai_bench.plugin.matrix import Matrix

        Matrix.of(metafunc.config).parametrize(metafunc)


@pytest.fixture
def cell(request: pytest.FixtureRequest) -> "Cell":
    """One data set × model × explainer of the study."""
    from exai_bench.plugin.matrix import Matrix

    return Matrix.of(request.config).cell(request)
