"""A search of `Boxes` for the votes of the nearest rows, in single precision."""

from typing import Any, NamedTuple

import numpy as np

from exai_bench.accelerated.boxes import Boxes
from exai_bench.accelerated.distances import Memo, Query, measure, measure_probe
from exai_bench.accelerated.lanes import (
    SINGLES,
    Singles,
    first_at_most,
    inlined,
    larger,
    least,
    load,
    spread,
    store,
)
from exai_bench.arrays import Floats, Ints

FARTHEST = 1e30  # squared distance; single precision overflows not far beyond
STRIKES = np.where(np.eye(SINGLES), np.inf, -np.inf).astype(np.float32)  # per lane, what strikes it out


class Scratch(NamedTuple):
    """The state of one search."""

    bounds: Singles  # per open node, the least distance of each child not yet visited; the last row is for a leaf
    opened: Ints  # the open nodes
    nearest: Singles  # per open node, the least of its bounds
    distances: Floats  # of the nearest rows, in order
    voters: Ints  # their classes
    beaten: Floats  # per class, the distance of the nearest row that is not among them

    @classmethod
    def of(cls, tree: Boxes, voters: int, classes: int) -> "Scratch":
        inner = len(tree.children)
        nodes = np.empty((inner + 1, SINGLES), np.float32), np.empty(inner, np.int64), np.empty(inner, np.float32)
        return cls(*nodes, np.empty(voters), np.empty(voters, np.int64), np.empty(classes))


@inlined
def search(tree: Boxes, query: Query, memo: Memo | None, error: tuple[float, float], scratch: Scratch) -> bool:
    """Fill in `scratch.voters`; gives whether they are certain, with distances off by a relative and absolute `error`.

    While the nearest so far are of one class, nearer rows of that class can't change the vote, so its nodes wait.
    A node is searched, nearest child first, for as long as it matters; then the nearest other one that does.
    """
    bounds, opened, nearest, distances, voters, beaten = scratch
    for place in range(len(voters)):
        distances[place], voters[place] = np.inf, -1
    for label in range(len(beaten)):
        beaten[label] = np.inf
    if not error[1] < FARTHEST**0.5:
        return False

    radius, settled, count, node, parent = FARTHEST, -1, 0, 0, 0
    while True:
        found = measure(tree, node, query) if memo is None else measure_probe(tree, node, query, memo)
        if node < len(tree.children):
            store(bounds, count, found)
            opened[count], nearest[count] = node, least(found)
            parent, count = count, count + (nearest[count] <= radius)
        elif least(found) <= radius:
            _admit(found, tree.labels[node], scratch)
            radius, settled = min(radius, _reach(distances[-1], error)), voters[0]
            for place in range(len(voters)):
                settled = settled if voters[place] == settled else -1
        if node + 1 < tree.roots:
            node += 1
            continue
        if node < tree.roots or not _matters(tree, scratch, parent, radius, settled):
            parent, bound = -1, np.float32(radius)
            for place in range(count):
                if _matters(tree, scratch, place, bound, settled):
                    parent, bound = place, nearest[place]
            if parent < 0:
                break
        lane, nearest[parent] = _take(bounds, parent, nearest[parent])
        node = tree.children[opened[parent], lane]

    sure = voters[-1] >= 0
    for label in range(len(beaten)):
        for place in range(len(voters)):
            sure &= (label == voters[place]) | (beaten[label] > _reach(distances[place], error))
    return sure


@inlined
def _matters(tree: Boxes, scratch: Scratch, place: int, radius: float, settled: int) -> bool:
    """Whether an open node has a child that could change the vote."""
    return (scratch.nearest[place] <= radius) & (tree.labels[scratch.opened[place]] != settled)


@inlined
def _reach(distance: float, error: tuple[float, float]) -> float:
    """The largest distance that could in truth be no larger than this one."""
    return distance + 2 * (error[0] * abs(distance) + error[1])


@inlined
def _take(bounds: Singles, row: int, bound: np.float32) -> tuple[int, np.float32]:
    """Strike out the lane that holds a row's least `bound`; gives that lane and the next least."""
    lane = first_at_most(load(bounds, row), spread(bound))
    rest = larger(load(bounds, row), load(STRIKES, lane))
    store(bounds, row, rest)
    return lane, least(rest)


@inlined
def _admit(found: Any, label: int, scratch: Scratch) -> None:
    """Take a leaf's rows among the nearest, for as long as they beat one of those."""
    bounds, _, _, distances, voters, beaten = scratch
    store(bounds, len(bounds) - 1, found)
    distance = least(found)
    while distance < distances[-1]:
        place = len(voters) - 1
        beaten[voters[place]] = min(beaten[voters[place]], distances[place])
        while place and distances[place - 1] > distance:
            distances[place], voters[place] = distances[place - 1], voters[place - 1]
            place -= 1
        distances[place], voters[place] = distance, label
        distance = _take(bounds, len(bounds) - 1, distance)[1]
    beaten[label] = min(beaten[label], distance)
