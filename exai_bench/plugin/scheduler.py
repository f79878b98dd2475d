"""Which worker runs which tests: an xdist scheduler that hands out whole units, and takes back those of the dead."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import pytest
from xdist.workermanage import WorkerController as Node

from exai_bench.plugin.hosts import refusal
from exai_bench.plugin.items import runs_late, unit

AHEAD = 2  # a worker starts a test only once it knows the next one, or that there is none


class Scheduler:
    def __init__(self, items: list[pytest.Item], workers: int) -> None:
        units: dict[str, list[str]] = {}
        for item in items:
            if not runs_late(item):
                units.setdefault(unit(item), []).append(item.nodeid)
        self.queue = deque(units.values())
        self.tests = [test for tests in self.queue for test in tests]
        self.workers = workers
        self.assigned: dict[Node, list[str]] = {}
        self.indices: dict[Node, dict[str, int]] = {}  # a host with more data collects more tests
        self.collection_is_completed = False
        self.has_pending = False  # until it is true, xdist prints its line about the workers

    @property
    def nodes(self) -> list[Node]:
        return list(self.assigned)

    @property
    def tests_finished(self) -> bool:
        """To xdist, that the workers may go once they have run what they hold."""
        return self.collection_is_completed and not self.queue

    def add_node(self, node: Node) -> None:
        self.assigned[node] = []

    def add_node_collection(self, node: Node, collection: Sequence[str], group_names: object = None) -> None:
        """No work starts until all the first workers have collected, as any of them may yet be refused."""
        self.indices[node] = {test: index for index, test in enumerate(collection)}
        if lacking := [test for test in self.tests if test not in self.indices[node]]:
            raise refusal(node.gateway.spec, f"It does not collect {lacking[0]}.")
        self.collection_is_completed |= len(self.indices) >= self.workers

    def schedule(self) -> None:
        """Every worker gets one unit before any gets a second."""
        self.has_pending = True
        for wanted in range(1, AHEAD + 1):
            for node, indices in self.indices.items():
                if self.queue and not node.shutting_down and len(self.assigned[node]) < wanted:
                    self.assigned[node] += (tests := self.queue.popleft())
                    with suppress(OSError):  # it has just died, and `remove_node` will take the tests back
                        node.send_runtest_some([indices[test] for test in tests])

    def mark_test_complete(self, node: Node, item_index: int, duration: float = 0) -> None:
        self.remove_pending_tests_from_node(node, [item_index])
        self.schedule()

    def remove_pending_tests_from_node(self, node: Node, indices: Sequence[int]) -> None:
        if tests := self.assigned.get(node):  # a worker that has finished still answers a recall
            self.assigned[node] = [test for test in tests if self.indices[node][test] not in indices]

    def remove_node(self, node: Node, give_up: str | None = None) -> None:
        """Its tests go to the front of the queue, but for the one to give up."""
        self.indices.pop(node, None)
        if left := [test for test in self.assigned.pop(node, []) if test != give_up]:
            self.queue.appendleft(left)
            self.schedule()

    def recall(self) -> None:
        """Start no more tests than can be helped."""
        self.queue.clear()
        for node, tests in self.assigned.items():
            for test in tests:
                with suppress(OSError):
                    node.send_steal([self.indices[node][test]])  # singly, as a worker gives back all or nothing
