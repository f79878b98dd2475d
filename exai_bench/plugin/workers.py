"""Keeps a run going when xdist's workers die.

xdist has no hooks for this, so the `worker_*` methods take the place of its own handlers of those events.
"""

import copy
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pytest
from execnet import XSpec
from xdist.dsession import DSession
from xdist.workermanage import WorkerController as Node

from exai_bench.plugin.hosts import name_of, refusal
from exai_bench.plugin.reports import fail_unrun
from exai_bench.plugin.scheduler import Scheduler

TRIES = 2  # of a test that its worker dies in, and of a worker that dies before its first test


@dataclass
class Attempt:
    """A test in progress. Its events are held back until it ends, so that one that is run again is reported once."""

    test: str
    events: list[Callable[[], None]] = field(default_factory=list)


class Workers:
    def __init__(self, session: pytest.Session) -> None:
        self.config = session.config
        self.xdist: Any = self.config.pluginmanager.getplugin("dsession")
        self.scheduler = Scheduler(session.items, len(self.xdist.nodemanager.specs))
        self.attempts: dict[Node, Attempt] = {}
        self.false_starts: Counter[Node] = Counter()  # deaths in a row before it, with no test begun
        self.kills: Counter[str] = Counter()  # by test
        self.deaths = 0
        for handler in (name for name in vars(Workers) if name.startswith("worker_")):
            setattr(self.xdist, handler, getattr(self, handler))

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self) -> Scheduler:
        return self.scheduler

    def worker_logstart(self, node: Node, nodeid: str, location: Any) -> None:
        self.attempts.setdefault(node, Attempt(nodeid))
        self.false_starts[node] = -1  # its own death will not be one
        DSession.worker_logstart(self.xdist, node, nodeid, location)

    def worker_testreport(self, node: Node, **event: Any) -> None:
        self._hold(node, partial(DSession.worker_testreport, self.xdist, node, **event))

    def worker_logfinish(self, node: Node, **event: Any) -> None:
        self._hold(node, partial(DSession.worker_logfinish, self.xdist, node, **event))

    def worker_runtest_protocol_complete(self, node: Node, item_index: int, duration: float) -> None:
        for event in self.attempts.pop(node, Attempt("")).events:
            event()
        if self.xdist.shouldstop:
            self.scheduler.recall()
        self.scheduler.mark_test_complete(node, item_index)

    def worker_errordown(self, node: Node, error: object) -> None:
        self.config.hook.pytest_testnodedown(node=node, error=error)
        self.xdist._active_nodes.discard(node)
        node.ensure_teardown()
        self.scheduler.remove_node(node, give_up=self._blame(node))
        self.deaths += 1
        limit = self.config.getoption("maxworkerrestart")
        if limit is not None and self.deaths > int(limit):
            self.xdist.shouldstop = self.xdist.shouldstop or f"more workers died than --max-worker-restart={limit}"
        if self.xdist.shouldstop:
            self.scheduler.recall()
        elif not self.scheduler.tests_finished:
            self.xdist.shuttingdown = False
            self._replace(node)

    def _hold(self, node: Node, event: Callable[[], None]) -> None:
        if node in self.attempts:
            self.attempts[node].events.append(event)
        else:  # from a plugin that runs tests its own way
            event()

    def _blame(self, node: Node) -> str | None:
        """The test that the worker died in, if that has used up its tries."""
        if self.xdist.shouldstop or not (attempt := self.attempts.pop(node, None)):
            return None
        self.kills[attempt.test] += 1
        if self.kills[attempt.test] < TRIES:
            return None
        reason = "Its worker died twice while running it. It may be out of memory, or a library may have crashed."
        fail_unrun(self.config, attempt.test, reason, exai_fatal=True)
        return attempt.test

    def _replace(self, node: Node) -> None:
        spec, false_starts = node.gateway.spec, self.false_starts[node] + 1
        try:
            if false_starts >= TRIES:
                raise refusal(spec, "Its worker died twice before it began a test.")
            self.false_starts[self._start(spec)] = false_starts
        except pytest.UsageError as error:
            if not (spec.chdir and self.scheduler.collection_is_completed):
                raise
            self._say(f"{error} It is dropped, and its work goes to the others.")
            if all(other.shutting_down for other in self.xdist._active_nodes):
                self._start(XSpec("popen"))

    def _start(self, like: XSpec) -> Node:
        spec = copy.copy(like)
        spec.id = None
        node = self.xdist.nodemanager.setup_node(spec, self.xdist.queue.put)
        self.xdist._active_nodes.add(node)
        self._say(f"[{node.gateway.id}] takes over on {name_of(spec)}")
        return node

    def _say(self, line: str) -> None:
        """Even with -q, as xdist does of the death itself."""
        if self.xdist.terminal:
            self.xdist.terminal.write_line(line)
