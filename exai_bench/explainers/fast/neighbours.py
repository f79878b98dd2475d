"""The votes of the nearest neighbours, by a best-first search of `Boxes`."""

from typing import Any

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from exai_bench.arrays import Floats, Ints
from exai_bench.explainers.fast import boxes
from exai_bench.explainers.fast.boxes import Boxes
from exai_bench.explainers.fast.form import Encoded, UnknownModel
from exai_bench.explainers.fast.lanes import (
    WIDTH,
    Singles,
    add,
    at_most,
    larger,
    least,
    load,
    multiply,
    smaller,
    spread,
    store,
    subtract,
)
from exai_bench.models.encoding import Encoder

ROUNDING = 2.0**-24  # of single precision


class Neighbours(Encoded):
    """Searches in single precision. A vote that rounding or a tie could change is left to the estimator itself."""

    batch = 16_384

    def __init__(self, estimator: Any, encoder: Encoder) -> None:
        if estimator.weights != "uniform" or estimator.effective_metric_ != "euclidean":
            raise UnknownModel
        super().__init__(encoder)
        self.estimator = estimator
        self.edges = np.cumsum([len(encoder.numeric), *map(len, encoder.codes.values())])
        categories = list(map(slice, self.edges, self.edges[1:]))
        self.boxes = boxes.build(estimator._fit_X, len(encoder.numeric), categories, estimator._y)

    def from_encoded(self, encoded: Floats) -> Floats:
        k, classes = self.estimator.n_neighbors, len(self.estimator.classes_)
        votes = _votes(np.ascontiguousarray(encoded), self.edges, self.boxes, k, classes) / k
        if (doubtful := ~votes.any(axis=1)).any():
            votes[doubtful] = self.estimator.predict_proba(encoded[doubtful])
        return votes


@njit(cache=True)
def _votes(queries: Floats, edges: Ints, tree: Boxes, k: int, classes: int) -> Floats:
    """Per query and class; none at all where they are in doubt.

    While the k nearest so far are of one class, nearer rows of that class can't change the vote, so its nodes wait.
    """
    low, high, children, labels, roots, numeric = tree
    inner, rows = len(children), len(low) // len(labels)
    votes = np.zeros((len(queries), classes))
    numbers, codes = np.empty(numeric, np.float32), np.empty(len(edges) - 1, np.int64)
    bounds = np.empty((inner + 1, WIDTH), np.float32)  # of each open node's children; the last row is for a leaf
    opened, nearest = np.empty(inner, np.int64), np.empty(inner, np.float32)
    distances, voters = np.empty(k), np.empty(k, np.int64)  # the k nearest, in order
    beaten = np.empty(classes)  # per class, the nearest row that is not among them

    for query in range(len(queries)):
        size = _read(queries[query], edges, numbers, codes)
        distances[:], voters[:], beaten[:] = np.inf, -1, np.inf
        radius, settled, count = 1e38, -1, 0
        node = 0
        while node >= 0:
            if node < inner:
                found = _add_codes(_to_boxes(numbers, low, node * rows, high, node * numeric), codes, low, node * rows)
                store(bounds, count, found)
                opened[count], nearest[count] = node, least(found)
                count += 1
            else:
                found = _add_codes(_to_rows(numbers, low, node * rows), codes, low, node * rows)
                near = at_most(found, spread(radius))
                if near:
                    store(bounds, inner, found)
                    while near:
                        _offer(bounds[inner, trailing_zeros(near)], labels[node], distances, voters, beaten)
                        near &= near - 1
                    radius, settled = min(radius, _reach(distances[-1], size, numeric + len(codes))), voters[0]
                    for place in range(k):
                        settled = settled if voters[place] == settled else -1
            if count < roots:
                node = count
                continue
            node, best, bound = -1, -1, np.float32(radius)
            for place in range(count):
                if nearest[place] <= bound and labels[opened[place]] != settled:
                    best, bound = place, nearest[place]
            if best >= 0:
                lane = trailing_zeros(at_most(load(bounds, best), spread(bound)))
                node, bounds[best, lane] = children[opened[best], lane], np.inf
                nearest[best] = least(load(bounds, best))

        sure = voters[-1] >= 0
        for place in range(k):
            reach = _reach(distances[place], size, numeric + len(codes))
            for label in range(classes):
                sure &= label == voters[place] or beaten[label] > reach
        for place in range(k if sure else 0):
            votes[query, voters[place]] += 1
    return votes


@njit(forceinline=True)
def _read(query: Floats, edges: Ints, numbers: Singles, codes: Ints) -> float:
    """Fill in the query's numbers and the rows of its categories; gives its squared length."""
    size = 1.0
    for column in range(len(numbers)):
        numbers[column] = query[column]
        size += query[column] ** 2
    for feature in range(len(codes)):
        column = edges[feature]
        while column < edges[feature + 1] and query[column] == 0:
            column += 1
        codes[feature] = column + feature
    return size


@njit
def _reach(distance: float, size: float, terms: int) -> float:
    """The largest squared distance that rounding, ours or the estimator's, could put in the wrong order with this."""
    return distance + 2 * ROUNDING * ((terms + 8) * distance + 4 * np.sqrt(distance * size)) + 1e-12 * size


@njit(forceinline=True)
def _offer(distance: float, label: int, distances: Floats, voters: Ints, beaten: Floats) -> None:
    place = len(distances) - 1
    if distance >= distances[place]:
        beaten[label] = min(beaten[label], distance)
        return
    beaten[voters[place]] = min(beaten[voters[place]], distances[place])
    while place and distances[place - 1] > distance:
        distances[place], voters[place] = distances[place - 1], voters[place - 1]
        place -= 1
    distances[place], voters[place] = distance, label


@njit(forceinline=True)
def _to_rows(numbers: Singles, low: Singles, start: int) -> Any:
    total = other = spread(0)  # two sums take turns, so that neither waits for its last addition
    for column in range(len(numbers)):
        gap = subtract(load(low, start + column), spread(numbers[column]))
        total, other = other, add(total, multiply(gap, gap))
    return add(total, other)


@njit(forceinline=True)
def _to_boxes(numbers: Singles, low: Singles, start: int, high: Singles, high_start: int) -> Any:
    total = other = spread(0)
    for column in range(len(numbers)):
        value = spread(numbers[column])
        gap = subtract(larger(smaller(value, load(high, high_start + column)), load(low, start + column)), value)
        total, other = other, add(total, multiply(gap, gap))
    return add(total, other)


@njit(forceinline=True)
def _add_codes(total: Any, codes: Ints, low: Singles, start: int) -> Any:
    for feature in range(len(codes)):
        total = add(total, load(low, start + codes[feature]))
    return total
