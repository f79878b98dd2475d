"""Turns the settings into parametrized tests, and attaches each cell's outcome to its report. Runs in every process."""

import logging
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cached_property

import pytest

from exai_bench.errors import InputError, NotApplicable
from exai_bench.metrics import METRICS
from exai_bench.options import Options
from exai_bench.plugin import hosts
from exai_bench.plugin.controller import Controller
from exai_bench.plugin.items import runs_late, work_order
from exai_bench.plugin.reports import halt
from exai_bench.plugin.timing import benchmark_timer
from exai_bench.progress import log
from exai_bench.study.cell import Cell
from exai_bench.study.files import blames_disk
from exai_bench.study.settings import Settings, resolve
from exai_bench.study.study import Study

CELL = pytest.StashKey[Cell]()


class Matrix:
    @classmethod
    def of(cls, config: pytest.Config) -> "Matrix":
        if not config.pluginmanager.has_plugin("exai-matrix"):
            config.pluginmanager.register(cls(config), "exai-matrix")
        return config.pluginmanager.getplugin("exai-matrix")

    def __init__(self, config: pytest.Config) -> None:
        self.config, self.is_worker = config, hasattr(config, "workerinput")
        given = Options(**{option.name: config.getoption(f"exai_{option.name}") for option in fields(Options)})
        self.options = hosts.own_options(config, given)
        self.progress = ProgressLines(config)
        if self.is_worker:
            config.option.maxfail = 0  # only the controller knows which failures the baseline expects
        self.settings: Settings | InputError
        try:
            self.settings = resolve(self.options)
            self.options = self.settings.options
        except InputError as error:  # raised once collection is over, as one message rather than one per file
            self.settings = error

    @cached_property
    def study(self) -> Study:
        log.addHandler(self.progress)
        log.setLevel(logging.INFO)
        with _as_usage_error():
            if isinstance(self.settings, InputError):
                raise self.settings
            return Study(self.settings)

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        marker = metafunc.definition.get_closest_marker("exai")
        keys = []
        if isinstance(self.settings, Settings) and (marker is None or marker.args[0] in self.settings.metrics):
            keys = self.settings.keys(marker.args[0] if marker else None)
        metafunc.parametrize("cell", keys, ids=[key.id for key in keys], indirect=True)

    def cell(self, request: pytest.FixtureRequest) -> Cell:
        request.node.stash[CELL] = cell = Cell(self.study, request.param)
        if "benchmark" in request.fixturenames:
            cell.timer = benchmark_timer(request.getfixturevalue("benchmark"))
        return cell

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        items[:] = sorted((item for item in items if not (self.is_worker and runs_late(item))), key=work_order)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self.config.getoption("collectonly") and isinstance(self.settings, Settings):
            return
        study = self.study
        with _as_usage_error():
            if self.is_worker:
                hosts.refuse_if_different(self.config, study)
            elif not self.config.getoption("setuponly"):
                Controller.start(session, study, self.options)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if call.excinfo else None
        if CELL in item.stash and blames_disk(error):
            halt(report, str(error))
        elif call.when == "call" and CELL in item.stash and item.stash[CELL].key.metric in METRICS:
            if isinstance(error, pytest.skip.Exception):
                error = NotApplicable(error.msg)
            report.exai = item.stash[CELL].outcome(error)  # type: ignore[attr-defined]
            if isinstance(error, InputError):  # its message says it all
                report.longrepr = str(error)
        return report

    def pytest_unconfigure(self) -> None:
        log.removeHandler(self.progress)


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise pytest.UsageError(str(error)) from None


class ProgressLines(logging.Handler):
    """Prints past pytest's capture, on standard error, which local and ssh workers share with the controller."""

    def __init__(self, config: pytest.Config) -> None:
        super().__init__()
        self.capture = config.pluginmanager.getplugin("capturemanager")

    def emit(self, record: logging.LogRecord) -> None:
        with self.capture.global_and_fixture_disabled():
            print(f"\n  {record.getMessage()} ", end="", file=sys.stderr, flush=True)
