"""The nearest neighbours' votes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numba import njit

from exai_bench.accelerated import boxes
from exai_bench.accelerated.boxes import Boxes
from exai_bench.accelerated.distances import Memo, Query
from exai_bench.accelerated.form import Encoded, UnknownModel
from exai_bench.accelerated.lanes import SINGLES, Singles, aligned, inlined
from exai_bench.accelerated.probes import Distinct, Probes, list_swaps
from exai_bench.accelerated.search import Scratch, search
from exai_bench.arrays import Floats, Ints
from exai_bench.models.trained import Encoder

ROUNDING = 2.0**-24  # of single precision


class Neighbours(Encoded):
    """A vote that rounding could change goes to a more precise method: at last, as with a tie, to the estimator."""

    batch = 16_384

    def __init__(self, estimator: Any, encoder: Encoder) -> None:
        if estimator.weights != "uniform" or estimator.effective_metric_ != "euclidean":
            raise UnknownModel
        super().__init__(encoder)
        self.estimator, self.numeric = estimator, len(encoder.numeric)
        edges = np.cumsum([self.numeric, *map(len, encoder.codes.values())])
        self.categories = list(map(slice, edges, edges[1:]))
        self.place_of = np.argsort([*encoder.numeric, *encoder.codes])  # per feature
        self.boxes = boxes.build(estimator._fit_X, self.numeric, self.categories, estimator._y)

    def from_encoded(self, encoded: Floats) -> Floats:
        shares = _shares(self.boxes, self._points(encoded), self._scratch())
        if (doubtful := ~shares.any(axis=1)).any():
            shares[doubtful] = self.estimator.predict_proba(encoded[doubtful])
        return shares

    def answer(self, probes: Probes, explained: int) -> Floats:
        distinct, places = probes.distinct()
        ends = self._points(self.encoder(probes.ends))
        terms = aligned((len(self.boxes.labels), ends.shape[1] + 2, SINGLES), np.float32)
        shares = _probe_shares(self.boxes, ends, distinct, self.place_of, explained, terms, self._scratch())[places]
        if (doubtful := (shares < 0) & probes.wanted).any():
            shares[doubtful] = super().answer(replace(probes, wanted=doubtful), explained)[doubtful]
        return shares

    def _points(self, encoded: Floats) -> Singles:
        points = np.empty((len(encoded), len(self.place_of)), np.float32)
        points[:, : self.numeric] = encoded[:, : self.numeric].clip(-1e15, 1e15)  # beyond which no search is certain
        for earlier, part in enumerate(self.categories):
            hot = encoded[:, part] > 0
            points[:, self.numeric + earlier] = np.where(hot.any(1), part.start + hot.argmax(1), part.stop) + earlier
        return points

    def _scratch(self) -> Scratch:
        return Scratch.of(self.boxes, self.estimator.n_neighbors, len(self.estimator.classes_))


@njit(cache=True)
def _shares(tree: Boxes, points: Singles, scratch: Scratch) -> Floats:
    """Rows × classes; all zero where in doubt."""
    votes = np.zeros((len(points), len(scratch.beaten)))
    for row in range(len(points)):
        if search(tree, Query(points, row), None, _error(tree, points, row), scratch):
            for place in range(len(scratch.voters)):
                votes[row, scratch.voters[place]] += 1
    return votes / len(scratch.voters)


@njit(cache=True)
def _probe_shares(
    tree: Boxes, ends: Singles, probes: Distinct, place_of: Ints, explained: int, terms: Singles, scratch: Scratch
) -> Floats:
    """Per probe; negative where in doubt."""
    shares, row = np.full(len(probes.coalitions) + 1, -1.0), len(ends) - 1
    filled_for, swaps = np.full(len(tree.labels), -1), np.empty(len(place_of), np.int64)
    for b in range(row):
        relative, absolute = _error(tree, ends, b)
        absolute += _error(tree, ends, row)[1]
        for probe in range(probes.starts[b], probes.starts[b + 1]):
            count, apart = list_swaps(probes, b, probe, swaps), 0.0  # the probe's squared distance from its end
            for swap in range(count):
                place = swaps[swap] = place_of[swaps[swap]]
                apart += (ends[b, place] - ends[row, place]) ** 2 if place < tree.numeric else 2
            # The end's distance is at most twice the sum of `apart` and the probe's, and cancels: its error stays.
            error = 7 * relative, absolute + 4 * relative * apart
            memo = Memo(terms, filled_for, probes.from_row[probes.coalitions[probe]], swaps, count)
            if search(tree, Query(ends, b), memo, error, scratch):
                votes = 0
                for place in range(len(scratch.voters)):
                    votes += scratch.voters[place] == explained
                shares[probe] = votes / len(scratch.voters)
    return shares


@inlined
def _error(tree: Boxes, points: Singles, row: int) -> tuple[float, float]:
    """Relative and absolute bounds on a squared distance's error, from rounding its terms and the points."""
    size = 1.0
    for place in range(tree.numeric):
        size += np.float64(points[row, place]) ** 2
    return ROUNDING * (points.shape[1] + 16), ROUNDING * size / 2
