"""Squared distances from a query to all children of a node: exact for a leaf's rows, lower bounds for boxes.

A query has one place per feature: the numeric ones, and then the categorical ones.
"""

from typing import Any, NamedTuple

import numpy as np

from exai_bench.accelerated.boxes import Boxes
from exai_bench.accelerated.lanes import (
    Singles,
    add,
    inlined,
    larger,
    load,
    multiply,
    smaller,
    spread,
    store,
    subtract,
)
from exai_bench.arrays import Ints


class Query(NamedTuple):
    points: Singles  # rows × places; a category is given as its row within a node
    which: int  # the row that is meant; for a probe its background row, and the explained row comes last


class Memo(NamedTuple):
    """What the probes between one background row and the explained row share, and the probe at hand."""

    terms: Singles  # per node: by place, what the explained row's value adds to the distances; then both ends' own
    filled_for: Ints  # per node, the background row that its terms are for
    from_row: bool
    swaps: Ints  # places
    swap_count: int


@inlined
def measure(tree: Boxes, node: int, query: Query) -> Any:
    total = other = spread(np.float32(0))  # two sums take turns, so that neither waits for its last addition
    for place in range(tree.numeric):
        total, other = other, add(total, _numeric(tree, node, place, query.points[query.which, place]))
    for place in range(tree.numeric, query.points.shape[1]):
        total = add(total, _category(tree, node, query.points[query.which, place]))
    return add(total, other)


@inlined
def measure_probe(tree: Boxes, node: int, query: Query, memo: Memo) -> Any:
    places = query.points.shape[1]
    start = node * (places + 2)
    if memo.filled_for[node] != query.which:
        _fill(tree, node, query, memo.terms, start)
        memo.filled_for[node] = query.which
    change = spread(np.float32(0))
    for swap in range(memo.swap_count):
        change = add(change, load(memo.terms, start + memo.swaps[np.uint64(swap)]))
    end = load(memo.terms, start + places + memo.from_row)
    return subtract(end, change) if memo.from_row else add(end, change)


@inlined
def _fill(tree: Boxes, node: int, query: Query, terms: Singles, start: int) -> None:
    points, finite = query.points, spread(np.float32(1e36))  # unused lanes are infinitely far from both ends
    to_background = to_row = spread(np.float32(0))
    for place in range(points.shape[1]):
        theirs, ours = points[query.which, place], points[-1, place]
        if place < tree.numeric:
            before, after = _numeric(tree, node, place, theirs), _numeric(tree, node, place, ours)
        else:
            before, after = _category(tree, node, theirs), _category(tree, node, ours)
        to_background, to_row = add(to_background, before), add(to_row, after)
        store(terms, start + place, subtract(smaller(after, finite), smaller(before, finite)))
    store(terms, start + points.shape[1], to_background)
    store(terms, start + points.shape[1] + 1, to_row)


@inlined
def _numeric(tree: Boxes, node: int, place: int, number: np.float32) -> Any:
    value, closest = spread(number), load(tree.low, node * tree.low.shape[1] + place)
    if node < len(tree.high):
        closest = larger(smaller(value, load(tree.high, node * tree.numeric + place)), closest)
    gap = subtract(closest, value)
    return multiply(gap, gap)


@inlined
def _category(tree: Boxes, node: int, row: np.float32) -> Any:
    return load(tree.low, node * tree.low.shape[1] + int(row))
