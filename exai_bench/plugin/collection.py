"""xdist's controller collects too, so it treats a file that can't be collected as a run without workers does."""

import pytest


class Collection:
    def __init__(self, config: pytest.Config) -> None:
        self.reported: set[str] = set()
        xdist = config.pluginmanager.getplugin("dsession")
        self.pass_on, xdist.worker_collectreport = xdist.worker_collectreport, self.worker_collectreport

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.reported.add(report.nodeid)

    def worker_collectreport(self, node: object, rep: pytest.CollectReport) -> None:
        if rep.nodeid not in self.reported:
            self.pass_on(node, rep)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if (errors := session.testsfailed) and not session.config.getoption("continue_on_collection_errors"):
            raise session.Interrupted(f"{errors} error{'s' * (errors > 1)} during collection")
