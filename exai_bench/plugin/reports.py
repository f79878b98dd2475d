"""Making pytest's reports say what became of a cell."""

from typing import Any

import pytest

from exai_bench.study.results import FAILING, CellResult


def restate(report: pytest.TestReport, cell: CellResult) -> None:
    """Make the outcome agree with the verdict."""
    verdict, reason = cell["verdict"], cell["reason"]
    if verdict == "known":
        report.outcome, report.wasxfail, report.longrepr = "skipped", reason, reason
    elif verdict == "skipped":
        _skip(report, reason)
    elif verdict in FAILING:
        report.outcome, report.longrepr = "failed", (verdict == "error" and report.longrepr) or reason


def halt(report: pytest.TestReport, reason: str) -> None:
    """The machine is at fault: the cell gets no verdict, and the controller stops the run."""
    _skip(report, reason)
    report.exai_halt = reason  # type: ignore[attr-defined]


def fail_unrun(config: pytest.Config, nodeid: str, reason: str, **attributes: Any) -> None:
    """Report a test that could not report for itself."""
    path, _, name = nodeid.partition("::")
    location = (path, None, name)
    config.hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    for report in (
        pytest.TestReport(nodeid, location, {}, "passed", None, "setup"),
        pytest.TestReport(nodeid, location, {}, "failed", reason, "call", **attributes),
        pytest.TestReport(nodeid, location, {}, "passed", None, "teardown"),
    ):
        config.hook.pytest_runtest_logreport(report=report)
    config.hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)


def message(report: pytest.TestReport) -> str:
    """Why it failed, without the traceback."""
    crash = getattr(report.longrepr, "reprcrash", None)
    return crash.message if crash else report.longreprtext


def _skip(report: pytest.TestReport, reason: str) -> None:
    report.outcome, report.longrepr = "skipped", (report.location[0], report.location[1] or 0, reason)
