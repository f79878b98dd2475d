"""The process that the user started: gives verdicts, runs the timings after the workers, and writes the results."""

import shlex
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, cast

import pytest
from xdist.dsession import Interrupted

from exai_bench import report as reporting
from exai_bench.errors import InputError
from exai_bench.metrics import METRICS
from exai_bench.options import Options
from exai_bench.plugin.hosts import name_of
from exai_bench.plugin.items import key_of, runs_late
from exai_bench.plugin.reports import fail_unrun, message, restate
from exai_bench.plugin.timing import enable_benchmarks, save_benchmarks
from exai_bench.plugin.workers import Workers
from exai_bench.study.cell import Outcome, result
from exai_bench.study.files import WriteError
from exai_bench.study.results import CellResult, label
from exai_bench.study.run import Run
from exai_bench.study.settings import Key
from exai_bench.study.study import Study

COMMAND = pytest.StashKey[str]()  # set by a door other than pytest's own


class Controller:
    @classmethod
    def start(cls, session: pytest.Session, study: Study, options: Options) -> None:
        plugins = session.config.pluginmanager
        if plugins.has_plugin("dsession") and session.config.getoption("dist") == "load":  # else the user's scheduler
            plugins.register(Workers(session), "exai-workers")
        keys = {item.nodeid: key for item in session.items if (key := key_of(item)) and key.metric in METRICS}
        if keys or options.accept:
            plugins.register(cls(session, study, options, keys), "exai-controller")

    def __init__(self, session: pytest.Session, study: Study, options: Options, keys: dict[str, Key]) -> None:
        self.session, self.config, self.keys = session, session.config, keys
        self.xdist: Any = self.config.pluginmanager.getplugin("dsession")
        command = self.config.stash.get(COMMAND, shlex.join(["pytest", *map(str, self.config.invocation_params.args)]))
        self.run = Run(study, options, command=command, workers=len(self.xdist.nodemanager.specs) if self.xdist else 0)
        self.out = self.run.out = Path(options.out) if options.out else _new_folder(study.settings.project / "reports")
        self.run.save()  # from now on, an earlier run's results can't be taken for this one's
        self.all_collected = not session.testsfailed
        self.pending = set(keys)
        self.cells: dict[str, CellResult] = {}
        self.fatal: list[Key] = []  # the cells that killed their workers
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
        try:
            done = yield
        except Interrupted:  # xdist's, which gives the exit status of Ctrl-C to -x too
            session.shouldstop = session.shouldstop or (not session.shouldfail and self.xdist.shouldstop)
        self._stop_if_asked()
        enable_benchmarks(self.config)
        if self.xdist:
            self._run_late_tests()
        self._fail_missing_cells()
        self.run.results["complete"] = self.all_collected and not self.pending
        return done

    def pytest_runtest_logstart(self) -> None:
        self.session.testscollected = len(self.session.items)  # xdist counts only the workers' tests

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        """Before any other plugin sees a cell's report, make it say the verdict."""
        if reason := getattr(report, "exai_halt", ""):
            node = getattr(report, "node", None)
            self._halt(f"On {name_of(node.gateway.spec)}: {reason}" if node and node.gateway.spec.chdir else reason)
        elif key := self.keys.get(report.nodeid):
            self._judge(report, key)
        yield
        if self.xdist:
            self.xdist.shouldstop = self.xdist.shouldstop or self.session.shouldfail or self.session.shouldstop

    def pytest_keyboard_interrupt(self) -> None:
        """A timing that was cut short has no figures, and pytest-benchmark can't save it."""
        benchmarks = self.config._benchmarksession.benchmarks  # type: ignore[attr-defined]
        benchmarks[:] = filter(None, benchmarks)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        if session.exitstatus != pytest.ExitCode.USAGE_ERROR or self.cells:
            with self._closing_on_error():
                self._write()
        with self._closing_on_error():  # pytest's own files, such as the JUnit report, are on the same disk
            yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:  # pytest-benchmark raises here when a comparison fails
            if self.closing:
                terminalreporter.section("exai-bench")
                terminalreporter.line("\n".join(self.closing))

    def _judge(self, report: pytest.TestReport, key: Key) -> None:
        if hasattr(report, "exai") or report.failed:
            outcome = getattr(report, "exai", None) or {"cell": result(key, "error", message(report))}
            self.cells[report.nodeid] = outcome["cell"]
            try:
                self.run.record(cast(Outcome, outcome))
            except WriteError as error:  # the cell has its verdict, and only saving failed
                self._halt(str(error))
            restate(report, outcome["cell"])
        if report.nodeid in self.cells or report.skipped:
            self.pending.discard(report.nodeid)
        if cell := self.cells.get(report.nodeid):  # JUnit takes them from the teardown's report
            report.user_properties += [("verdict", cell["verdict"]), ("score", cell["score"])]
        if hasattr(report, "exai_fatal"):
            self.fatal.append(key)

    def _halt(self, reason: str) -> None:
        self.session.shouldstop = self.session.shouldstop or reason

    def _stop_if_asked(self) -> None:
        if self.session.shouldfail:
            raise self.session.Failed(self.session.shouldfail)
        if self.session.shouldstop:
            raise self.session.Interrupted(self.session.shouldstop)

    def _run_late_tests(self) -> None:
        """All but those that would have to make explanations that no worker lived to report."""
        explained = self.run.study.importances
        fatal = [key for key in self.fatal if not any(_overlap(key[1:], axes) for axes in explained)]
        safe = []
        for item in filter(runs_late, self.session.items):
            if killer := next((key for key in fatal if _overlap(key[1:], self.keys[item.nodeid][1:])), None):
                fail_unrun(self.config, item.nodeid, f"It was not run: it needs {killer.id}, which kills its process.")
            else:
                safe.append(item)
        for item, following in zip(safe, [*safe[1:], None], strict=False):
            self.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            self._stop_if_asked()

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
            nodeid = f"baseline::test_{label(cell)}"
            self.keys[nodeid] = key
            fail_unrun(self.config, nodeid, cell["reason"], exai={"cell": cell})

    def _write(self) -> None:
        try:
            if processor := save_benchmarks(self.config, self.out / "benchmark.json"):
                self.run.results["machine"]["processor"] = processor
        finally:
            self.run.save()
        self.closing.append(reporting.closing_table(self.run.results))
        if self.pending:
            self.closing.append(f"{len(self.pending)} of {len(self.keys)} cells are left. The same command resumes.")
        self.closing.append(f"Report: {reporting.write(self.run.results, self.out)}")
        if self.run.options.accept:
            self.closing.insert(-1, f"Accepted into {self.run.accept()}")

    @contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.closing.append(str(error))
            self.session.exitstatus = self.session.exitstatus or pytest.ExitCode.USAGE_ERROR
        except OSError as error:
            self.closing.append(str(error))
            self.session.exitstatus = max(self.session.exitstatus, pytest.ExitCode.INTERRUPTED)


def _overlap(axes: Sequence[str | None], others: Sequence[str | None]) -> bool:
    """A missing model or explainer stands for all."""
    return all(None in pair or pair[0] == pair[1] for pair in zip(axes, others, strict=True))


def _new_folder(reports: Path) -> Path:
    """Named after the time; runs that start in the same second get a number too."""
    reports.mkdir(parents=True, exist_ok=True)
    for attempt in count(1):
        folder = reports / (f"{datetime.now():%Y-%m-%d-%H%M%S}" + f"-{attempt}" * (attempt > 1))
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder
