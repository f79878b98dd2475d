"""A pytest session as a run of the study: `Matrix` makes the tests, and `Controller` gives them their verdicts."""

import logging
import shlex
import signal
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, cast

import pytest
from xdist.dsession import Interrupted

from exai_bench import report as reporting
from exai_bench.errors import InputError, NotApplicable, unknown
from exai_bench.files import WriteError, blames_disk
from exai_bench.metrics import METRICS
from exai_bench.options import Options
from exai_bench.plugin import COMMAND, SPECS
from exai_bench.plugin.distributed import Workers, host_name
from exai_bench.plugin.hosts import controller_facts, refuse_if_different
from exai_bench.plugin.timing import Timings, benchmark_timer
from exai_bench.progress import log
from exai_bench.runs import Runs, write
from exai_bench.study.cell import Cell, Study, unmeasured
from exai_bench.study.results import FAILING, CellResult
from exai_bench.study.run import Run
from exai_bench.study.spec import Key, StudySpec, resolve_seeds

CELL = pytest.StashKey[Cell]()
SLOWEST_MODEL = "knn"


class Matrix:
    """Turns the spec into parametrized tests, and attaches each cell's outcome to its report, in every process."""

    def __init__(self, config: pytest.Config) -> None:
        self.config, self.is_worker = config, hasattr(config, "workerinput")
        self.progress = ProgressLines(config)
        if self.is_worker:
            config.option.maxfail = 0  # only the controller knows which failures the baseline expects
        options = Options(**{option.name: config.getoption(f"exai_{option.name}") for option in fields(Options)})
        if controller_facts(config):  # the controller's folders mean nothing on another host
            options = replace(options, data=None, cache=None, baseline="none", accept=False)
        self.specs: list[StudySpec] | InputError
        try:
            self.specs = config.stash.get(SPECS, None) or resolve_seeds(options)
        except InputError as error:  # raised after collection, as one message rather than one per file
            self.specs = error

    @cached_property
    def studies(self) -> list[Study]:
        log.addHandler(self.progress)
        log.setLevel(logging.INFO)
        with _as_usage_error():
            if isinstance(self.specs, InputError):
                raise self.specs
            return list(map(Study, self.specs))

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        metric, keys = _marked_metric(metafunc.definition), []
        if isinstance(self.specs, list) and (metric is None or metric in self.specs[0].metrics):
            several = len(self.specs) > 1
            keys = [
                key._replace(seed=spec.seed if several else None) for spec in self.specs for key in spec.keys(metric)
            ]
        metafunc.parametrize("cell", keys, ids=[key.id for key in keys], indirect=True)

    def cell(self, request: pytest.FixtureRequest) -> Cell:
        study = next(study for study in self.studies if request.param.seed in (None, study.spec.seed))
        request.node.stash[CELL] = cell = Cell(study, request.param)
        if "benchmark" in request.fixturenames:
            cell.timer = benchmark_timer(request.getfixturevalue("benchmark"))
        return cell

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        items[:] = sorted((item for item in items if not (self.is_worker and _runs_last(item))), key=_work_order)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self.config.getoption("collectonly") and isinstance(self.specs, list):
            return
        study, plugins = self.studies[0], self.config.pluginmanager
        if plugins.has_plugin("dsession") and self.config.getoption("dist") == "load":  # else the user chose another
            plugins.register(Workers(self.config, _groups(session.items)))
        keys = {item.nodeid: key for item in session.items if (key := key_of(item)) and key.metric in METRICS}
        with _as_usage_error():
            if facts := controller_facts(self.config):
                refuse_if_different(facts, study)
            if (keys or study.spec.baselines.accept) and not (self.is_worker or self.config.getoption("setuponly")):
                plugins.register(Controller(session, self.studies, keys), "exai-controller")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        cell, error = item.stash.get(CELL, None), call.excinfo.value if call.excinfo else None
        if cell and blames_disk(error):  # the cell gets no verdict, and the controller stops the run
            _skip(report, str(error))
            report.exai_halt = str(error)
        elif cell and call.when == "call" and cell.key.metric in METRICS:
            if isinstance(error, pytest.skip.Exception):
                error = NotApplicable(error.msg)
            report.exai = cell.outcome(error)
            if isinstance(error, InputError):  # its message needs no traceback
                report.longrepr = str(error)
        return report

    def pytest_unconfigure(self) -> None:
        log.removeHandler(self.progress)


class Controller:
    """Gives the verdicts, takes the timings after the workers, and writes the results, in the user's own process."""

    def __init__(self, session: pytest.Session, studies: list[Study], keys: dict[str, Key]) -> None:
        self.session, self.config, self.keys = session, session.config, keys
        self.xdist: Any = self.config.pluginmanager.getplugin("dsession")
        self.timings = Timings(self.config)
        self.config.pluginmanager.register(self.timings)
        command = self.config.stash.get(COMMAND, shlex.join(["pytest", *map(str, self.config.invocation_params.args)]))
        self.runs = Runs(studies, command=command, workers=len(self.xdist.nodemanager.specs) if self.xdist else 0)
        self.folder = self.runs.open()
        self.config.add_cleanup(self.folder.close)
        self.all_collected = not session.testsfailed
        self.pending = set(keys)
        self.cells: dict[str, CellResult] = {}
        self.fatal: list[Key] = []  # the cells that killed their workers
        self.closing_lines: list[str] = []
        self.ending = False
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, self._interrupt)
            self.config.add_cleanup(lambda: signal.signal(signal.SIGTERM, previous))  # type: ignore[arg-type]

    def pytest_report_collectionfinish(self) -> list[str]:
        results, seeds = self.runs.first.results, ", ".join(map(str, self.runs.by_seed))
        datasets = self.runs.first.study.datasets.values()
        details = [*datasets, *(note for data in datasets for note in data.private_notes), *results["notices"]]
        return [f"exai-bench: profile {results['profile']}, seed {seeds}", *(f"  {line}" for line in details)]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, bool]:
        try:
            yield
        except Interrupted:  # xdist raises this for -x too, which would give the exit status of Ctrl-C
            session.shouldstop = session.shouldstop or (not session.shouldfail and self.xdist.shouldstop)
        self._stop_if_asked()
        if self.xdist:
            self.timings.enable()
            self._run_last_tests()
        for seed, run in self.runs.by_seed.items():
            self._close_gate(run, seed if len(self.runs.by_seed) > 1 else None)
        return True

    def pytest_runtest_logstart(self) -> None:
        self.session.testscollected = len(self.session.items)  # xdist counts only the workers' tests

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        """Make a cell's report say the verdict before any other plugin sees it."""
        if reason := getattr(report, "exai_halt", ""):
            node = getattr(report, "node", None)
            self._halt(f"On {host_name(node.gateway.spec)}: {reason}" if node and node.gateway.spec.chdir else reason)
        elif key := self.keys.get(report.nodeid):
            self._record(report, key)
        yield
        if self.xdist:
            self.xdist.shouldstop = self.xdist.shouldstop or self.session.shouldfail or self.session.shouldstop

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        self.ending = True
        if session.exitstatus != pytest.ExitCode.USAGE_ERROR or self.cells:
            with self._errors_as_closing_lines():
                self._write()
        with self._errors_as_closing_lines():  # pytest's own files, such as the JUnit report, are on the same disk
            yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:  # pytest-benchmark raises here when a comparison fails
            if self.closing_lines:
                terminalreporter.section("exai-bench")
                terminalreporter.line("\n".join(self.closing_lines))

    def _record(self, report: pytest.TestReport, key: Key) -> None:
        if hasattr(report, "exai") or report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            message = crash.message if crash else report.longreprtext  # a traceback's text may quote the user's data
            reason = "The test raised outside its measurement." if crash else message
            outcome = getattr(report, "exai", None) or unmeasured(key, "error", reason, message)
            self.cells[report.nodeid] = cell = cast(CellResult, outcome["cell"])  # the run adds the verdict
            try:
                (self.runs.first if key.seed is None else self.runs.by_seed[key.seed]).record(outcome)
            except WriteError as error:  # the cell has its verdict, and only saving failed
                self._halt(str(error))
            _show_verdict(report, cell)
        if report.nodeid in self.cells or report.skipped:
            self.pending.discard(report.nodeid)
        if judged := self.cells.get(report.nodeid):  # JUnit takes the properties from the teardown's report
            report.user_properties += [("verdict", judged["verdict"]), ("score", judged["score"])]
        if hasattr(report, "exai_fatal"):
            self.fatal.append(key)

    def _interrupt(self, signum: int, frame: object) -> None:
        """Treat SIGTERM as Ctrl-C, but only once: `timeout` sends it twice, and the results must still be written."""
        if not self.ending:
            self.ending = True
            self._halt("terminated")
            raise KeyboardInterrupt

    def _halt(self, reason: str) -> None:
        self.session.shouldstop = self.session.shouldstop or reason

    def _stop_if_asked(self) -> None:
        if self.session.shouldfail:
            raise self.session.Failed(self.session.shouldfail)
        if self.session.shouldstop:
            raise self.session.Interrupted(self.session.shouldstop)

    def _run_last_tests(self) -> None:
        """Run the controller's own tests, except those that need explanations which killed their workers."""
        explained = [(name, *axes) for name, reported in self.runs.first.study.importances.items() for axes in reported]
        fatal = [key for key in self.fatal if not any(_overlap(key.axes, axes) for axes in explained)]
        safe = []
        for item in filter(_runs_last, self.session.items):
            if killer := next((key for key in fatal if _overlap(key.axes, self.keys[item.nodeid].axes)), None):
                self._fail_unrun(item.nodeid, f"It was not run: it needs {killer.id}, which kills its process.")
            else:
                safe.append(item)
        for item, following in zip(safe, [*safe[1:], None], strict=False):
            self.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            self._stop_if_asked()

    def _close_gate(self, run: Run, seed: int | None) -> None:
        self._fail_missing_cells(run, seed)
        if self.all_collected and not self.pending:
            run.finish()
            if problem := run.results["gate"]["problem"]:
                self._fail_unrun("baseline::test_gate" if seed is None else f"baseline::test_gate[seed{seed}]", problem)

    def _fail_missing_cells(self, run: Run, seed: int | None) -> None:
        """Fail the baseline's cells that should have run and did not, unless the user picked tests by name."""
        picked = any(self.config.getoption(name, None) for name in ("keyword", "markexpr", "deselect", "lf"))
        if picked or any("::" in argument for argument in self.config.args) or self.pending:
            return
        metrics = {key.metric for key in self.keys.values()}
        if self.config.getoption("benchmark_only"):
            metrics = {metric for metric in metrics if METRICS[metric].timed}
        elif self.config.getoption("benchmark_skip"):
            metrics = {metric for metric in metrics if not METRICS[metric].timed}
        for key, outcome in run.missing(metrics).items():
            nodeid = f"baseline::test_{key.metric}[{key._replace(seed=seed).id}]"
            self.keys[nodeid] = key._replace(seed=seed)
            self._fail_unrun(nodeid, outcome["reason"], exai=outcome)

    def _fail_unrun(self, nodeid: str, reason: str, **attributes: Any) -> None:
        """Report the failure of a test that did not run, and so can't report for itself."""
        path, _, name = nodeid.partition("::")
        hook, location = self.config.hook, (path, None, name)
        hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
        for report in (
            pytest.TestReport(nodeid, location, {}, "passed", None, "setup"),
            pytest.TestReport(nodeid, location, {}, "failed", reason, "call", **attributes),
            pytest.TestReport(nodeid, location, {}, "passed", None, "teardown"),
        ):
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)

    def _write(self) -> None:
        runs, lines = self.runs.by_seed.values(), self.closing_lines
        try:
            if processor := self.timings.save(self.folder.path / "benchmark.json"):
                for run in runs:
                    run.results["machine"]["processor"] = processor
        finally:
            for run in runs:
                run.save()
        lines.append(reporting.closing_table(self.runs.results))
        if self.pending:
            lines.append(f"{len(self.pending)} of {len(self.keys)} cells are left. The same command resumes.")
        lines.append(f"Report: {write(self.runs.results, self.folder)}")
        for run in runs:
            if run.spec.baselines.accept:
                lines.insert(-1, f"Accepted into {run.accept()}")

    @contextmanager
    def _errors_as_closing_lines(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.closing_lines.append(str(error))
            self.session.exitstatus = self.session.exitstatus or pytest.ExitCode.USAGE_ERROR
        except OSError as error:
            self.closing_lines.append(str(error))
            self.session.exitstatus = max(self.session.exitstatus, pytest.ExitCode.INTERRUPTED)


class ProgressLines(logging.Handler):
    """Prints past pytest's capture, on standard error, which local and ssh workers share with the controller."""

    def __init__(self, config: pytest.Config) -> None:
        super().__init__()
        self.capture = config.pluginmanager.getplugin("capturemanager")

    def emit(self, record: logging.LogRecord) -> None:
        with self.capture.global_and_fixture_disabled():
            print(f"\n  {record.getMessage()} ", end="", file=sys.stderr, flush=True)


def key_of(item: pytest.Item) -> Key | None:
    key = item.callspec.params.get("cell") if hasattr(item, "callspec") else None
    return key if isinstance(key, Key) else None


def _marked_metric(test: pytest.Item) -> str | None:
    marker = test.get_closest_marker("exai")
    if marker is None:
        return None
    if len(marker.args) != 1 or marker.kwargs:
        pytest.fail(f"{test.name}: The marker takes the name of one metric, as in exai('sparsity').", pytrace=False)
    if (metric := str(marker.args[0])) not in METRICS:
        pytest.fail(f"{test.name}: {unknown('metric', metric, METRICS)}", pytrace=False)
    return metric


def _runs_last(item: pytest.Item) -> bool:
    """Timings need a quiet machine and common features need all rankings, so the controller runs them at the end."""
    key = key_of(item)
    metric = METRICS.get(key.metric) if key else None
    return metric is not None and (metric.timed or metric.reads_rankings)


def _shares_explanations(key: Key) -> bool:
    return key.metric not in METRICS or METRICS[key.metric].reads_explanations


def _groups(items: list[pytest.Item]) -> list[list[str]]:
    """Group the workers' tests that share explanations, so that no worker waits while another makes them."""
    groups: dict[str, list[str]] = {}
    for item in items:
        if not _runs_last(item):
            key = key_of(item)
            groups.setdefault(key.id if key and _shares_explanations(key) else item.nodeid, []).append(item.nodeid)
    return list(groups.values())


def _work_order(item: pytest.Item) -> tuple[object, ...]:
    """Put long groups first. Neighbours differ in data set or model, so they don't wait for the same cache entry."""
    key = key_of(item)
    if key is None:
        return (False, False)
    is_quick = key.model not in (SLOWEST_MODEL, None)
    own_work = "" if _shares_explanations(key) else key.metric
    explainer = key.explainer or ""
    return (_runs_last(item), is_quick, own_work, "shap" not in explainer, explainer, key.model or "", key.dataset)


def _overlap(axes: Sequence[str | None], others: Sequence[str | None]) -> bool:
    """Tell whether two cells have a data set, model and explainer in common, where None stands for all."""
    return all(None in pair or pair[0] == pair[1] for pair in zip(axes, others, strict=True))


def _show_verdict(report: pytest.TestReport, cell: CellResult) -> None:
    verdict, reason = cell["verdict"], cell["reason"]
    if verdict == "known":
        report.outcome, report.wasxfail, report.longrepr = "skipped", reason, reason
    elif verdict == "skipped":
        _skip(report, reason)
    elif verdict in FAILING:
        report.outcome, report.longrepr = "failed", (verdict == "error" and report.longrepr) or reason


def _skip(report: pytest.TestReport, reason: str) -> None:
    report.outcome, report.longrepr = "skipped", (report.location[0], report.location[1] or 0, reason)


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise pytest.UsageError(str(error)) from None
