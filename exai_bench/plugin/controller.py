"""The process that the user started: gives verdicts, runs the timings after the workers, and writes the results."""

import shlex
from collections.abc import Generator
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import pytest

from exai_bench import report as reporting
from exai_bench.errors import InputError
from exai_bench.metrics import METRICS
from exai_bench.options import Options
from exai_bench.plugin.items import key_of, runs_late
from exai_bench.plugin.timing import enable_benchmarks, save_benchmarks
from exai_bench.plugin.workers import Workers
from exai_bench.study.cell import result
from exai_bench.study.results import FAILING, CellResult, label
from exai_bench.study.run import Run
from exai_bench.study.settings import Key
from exai_bench.study.study import Study

COMMAND = pytest.StashKey[str]()  # set by a door other than pytest's own


class Controller:
    @classmethod
    def start(cls, session: pytest.Session, study: Study, options: Options) -> None:
        plugins = session.config.pluginmanager
        if plugins.has_plugin("dsession"):
            plugins.register(Workers(session), "exai-workers")
        keys = {item.nodeid: key for item in session.items if (key := key_of(item)) and key.metric in METRICS}
        if keys or options.accept:
            plugins.register(cls(session, study, options, keys), "exai-controller")

    def __init__(self, session: pytest.Session, study: Study, options: Options, keys: dict[str, Key]) -> None:
        self.session, self.config, self.keys = session, session.config, keys
        self.distributed = self.config.pluginmanager.has_plugin("dsession")
        command = self.config.stash.get(COMMAND, shlex.join(["pytest", *map(str, self.config.invocation_params.args)]))
        self.run = Run(study, options, command=command, workers=len(self.config.getoption("tx")) * self.distributed)
        self.out = self.run.out = Path(options.out) if options.out else _new_folder(study.settings.project / "reports")
        self.out.mkdir(parents=True, exist_ok=True)
        self.pending = set(keys)
        self.closing: list[str] = []

    def pytest_report_collectionfinish(self) -> list[str]:
        results = self.run.results
        return [
            f"exai-bench: profile {results['profile']}, seed {results['seed']}",
            *(f"  {data}" for data in self.run.study.datasets.values()),
            *(f"  {notice}" for notice in results["notices"]),
        ]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        done = yield
        late = [item for item in session.items if self.distributed and runs_late(item)]
        enable_benchmarks(self.config)
        for item, following in zip(late, [*late[1:], None], strict=False):
            self.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            if session.shouldfail or session.shouldstop:
                raise session.Failed(session.shouldfail or session.shouldstop)
        self.run.results["complete"] = not self.pending
        self._fail_missing_cells()
        return done

    def pytest_runtest_logstart(self) -> None:
        self.session.testscollected = len(self.session.items)  # xdist counts only the workers' tests

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        """Before any other plugin sees a cell's report, make it say the verdict."""
        if key := self.keys.get(report.nodeid):
            if hasattr(report, "exai"):
                _restate(report, self.run.record(report.exai))
            elif report.failed:  # in set-up, or with its worker
                self.run.record({"cell": result(key, "error", report.longreprtext.strip().splitlines()[-1])})
            if report.when == "teardown" or report.failed:
                self.pending.discard(report.nodeid)
        return (yield)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        try:
            self.run.save()
            save_benchmarks(self.config, self.out / "benchmark.json")
            self.closing += [reporting.closing_table(self.run.results)]
            page = reporting.write(self.run.results, self.out)
            self.closing += [f"Report: {page}"]
            if self.run.options.accept:
                self.closing.insert(-1, f"Accepted into {self.run.accept()}")
        except (InputError, OSError) as error:
            self.closing.append(str(error))
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:  # pytest-benchmark raises here when a comparison fails
            terminalreporter.section("exai-bench")
            terminalreporter.line("\n".join(self.closing))

    def _fail_missing_cells(self) -> None:
        """Tests that were picked by name say nothing about the rest."""
        picked = any(self.config.getoption(name, None) for name in ("keyword", "markexpr", "deselect", "lf"))
        if picked or any("::" in argument for argument in self.config.args) or self.pending:
            return
        skipped = {"efficiency"} if self.config.getoption("benchmark_skip") else set()
        collected = {key.metric for key in self.keys.values()} - skipped
        for key in self.run.missing(
            collected & {"efficiency"} if self.config.getoption("benchmark_only") else collected
        ):
            cell = result(key, "drifted", "The baseline has this cell, and it should have run, but it did not.")
            name = f"test_{label(self.run.record({'cell': cell}))}"
            location = ("baseline", None, name)
            for when in ("setup", "call", "teardown"):
                report = pytest.TestReport(f"baseline::{name}", location, {}, "passed", None, when)
                if when == "call":
                    _restate(report, cell)
                self.config.hook.pytest_runtest_logreport(report=report)


def _restate(report: pytest.TestReport, cell: CellResult) -> None:
    verdict, reason = cell["verdict"], cell["reason"]
    report.user_properties += [("verdict", verdict), ("score", cell["score"])]
    if verdict == "known":
        report.outcome, report.wasxfail, report.longrepr = "skipped", reason, reason
    elif verdict == "skipped":
        report.outcome, report.longrepr = "skipped", (report.location[0], report.location[1] or 0, reason)
    elif verdict in FAILING:
        report.outcome, report.longrepr = "failed", (verdict == "error" and report.longrepr) or reason


def _new_folder(reports: Path) -> Path:
    """Named after the time; runs that start in the same second get a number too."""
    reports.mkdir(parents=True, exist_ok=True)
    for attempt in count(1):
        folder = reports / (f"{datetime.now():%Y-%m-%d-%H%M%S}" + f"-{attempt}" * (attempt > 1))
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder
