"""The study as pytest tests. Loaded only on request: `-p exai_bench.plugin`, or `pytest_plugins` in a conftest.py.

Nothing heavy is imported, and nothing changes, until a collected test asks for the `cell` fixture or
`--tx` names another host.
"""

from collections.abc import Generator, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import pytest

from exai_bench.options import Options

if TYPE_CHECKING:
    from execnet import XSpec

    from exai_bench.study.cell import Cell


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("exai", "exai-bench")
    for option in fields(Options):
        group.addoption(f"--exai-{option.name.replace('_', '-')}", default=option.default, **option.metadata)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "exai(metric): the test states that metric's expected property, and gets a verdict"
    )
    if config.getoption("tx", None) and config.getoption("dist") == "no" and not hasattr(config, "workerinput"):
        config.option.dist = "load"  # or xdist would ignore the hosts without a word


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_setupnodes(config: pytest.Config, specs: Sequence["XSpec"]) -> None:
    if any(spec.chdir for spec in specs):  # xdist gives each remote worker one
        from exai_bench.plugin.hosts import Hosts
        from exai_bench.plugin.matrix import Matrix

        config.pluginmanager.register(Hosts(config, specs, Matrix.of(config).study), "exai-hosts")


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    """xdist's controller collects too. It refuses bad input before any worker starts, and later runs the timings."""
    if session.config.pluginmanager.has_plugin("dsession"):
        from exai_bench.plugin.collection import Collection

        session.config.pluginmanager.register(Collection(session.config), "exai-collection")
        session.perform_collect()


@pytest.hookimpl(trylast=True)  # after any that gives a `cell` argument values of its own
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _asks_for_our_cell(metafunc.definition):
        from exai_bench.plugin.matrix import Matrix

        Matrix.of(metafunc.config).parametrize(metafunc)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem() -> Generator[None, Any, Any]:
    """Tests of metrics that were not chosen have no cells, and go without a word."""
    made = yield
    if isinstance(made, list) and any(map(_asks_for_our_cell, made)):
        from exai_bench.plugin.items import key_of

        return list(filter(key_of, made))
    return made


@pytest.fixture
def cell(request: pytest.FixtureRequest) -> "Cell":
    """One data set × model × explainer of the study."""
    from exai_bench.plugin.matrix import Matrix

    return Matrix.of(request.config).cell(request)


def _asks_for_our_cell(test: Any) -> bool:
    """A parameter or another fixture may have the same name. Such a fixture may in turn ask for ours."""
    fixtures = test._fixtureinfo.name2fixturedefs.get("cell", ()) if isinstance(test, pytest.Function) else ()
    source = next((each for each in reversed(fixtures) if "cell" not in each.argnames), None)
    return source is not None and source.func.__module__ == __name__
