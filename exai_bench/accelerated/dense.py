"""Linear models and neural networks: evaluates them, and reads them from the libraries' models.

In the first layer, a masked row's sums are those of one of its ends, plus one term for each swapped feature.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from exai_bench.accelerated.evaluator import (
    DistinctRows,
    EncodedEvaluator,
    MaskedRows,
    UnknownModel,
    list_swaps,
    relative_margins,
    relative_softmax,
    repeats_swaps,
    softmax,
)
from exai_bench.accelerated.simd import DOUBLE_LANES, add, aligned, broadcast, dot, load, maximum, multiply, store
from exai_bench.arrays import Floats, Ints
from exai_bench.models.trained import Encoder

Layer = tuple[Floats, Floats]  # weights as outputs × inputs, and biases


class Dense(EncodedEvaluator):
    """Linear layers with a ReLU between them, and a link from the last one's outputs to probabilities."""

    batch = 1_024

    def __init__(self, encoder: Encoder, layers: list[Layer], link: Callable[[Floats], Floats] = softmax) -> None:
        super().__init__(encoder)
        self.layers, self.link = [(np.ascontiguousarray(weights), biases) for weights, biases in layers], link

    def predict_encoded(self, encoded: Floats) -> Floats:
        return self._forward(encoded.T)

    def _forward(self, units: Floats) -> Floats:
        for weights, biases in self.layers[:-1]:
            units = _rectify(weights @ units, biases)
        weights, biases = self.layers[-1]
        return self.link(weights @ units + biases[:, None]).T


class Convolutional(Dense):
    """Dense layers after a convolution of width 3, a ReLU and the means of pairs."""

    batch = 256

    def __init__(self, encoder: Encoder, filters: Layer, layers: list[Layer]) -> None:
        super().__init__(encoder, layers)
        self.filters = filters

    def predict_encoded(self, encoded: Floats) -> Floats:
        padded = np.zeros((encoded.shape[1] + 2, len(encoded)))
        padded[1:-1] = encoded.T
        return self._forward(_convolve(padded, *self.filters))


@njit(cache=True)
def _rectify(units: Floats, biases: Floats) -> Floats:
    for unit in range(len(units)):
        values, bias = units[unit], biases[unit]
        for row in range(len(values)):
            values[row] = max(values[row] + bias, 0.0)
    return units


@njit(cache=True)
def _convolve(padded: Floats, filters: Floats, biases: Floats) -> Floats:
    inputs, rows = len(padded) - 2, padded.shape[1]
    pairs = (inputs + 1) // 2
    pooled = np.empty((len(filters) * pairs, rows))
    for pair in range(pairs):
        first, second = 2 * pair, min(2 * pair + 1, inputs - 1)  # an odd one out pairs with itself
        for channel in range(len(filters)):
            (before, on, after), bias, out = filters[channel, 0], biases[channel], pooled[channel * pairs + pair]
            for row in range(rows):
                a = before * padded[first, row] + on * padded[first + 1, row] + after * padded[first + 2, row]
                b = before * padded[second, row] + on * padded[second + 1, row] + after * padded[second + 2, row]
                out[row] = (max(a + bias, 0.0) + max(b + bias, 0.0)) / 2
    return pooled


class Linear(Dense):
    """A model without a hidden layer."""

    def predict_masked(self, masked: MaskedRows, explained: int) -> Floats:
        (weights, biases), ends = self.layers[0], self.encoder(masked.ends)
        owners = np.eye(len(masked.row))[self.encoder.feature_of]
        terms = (weights[:, None] * (ends[-1] - ends[:-1])) @ owners  # outputs × background rows × features
        sums = terms @ masked.masks.astype(np.float64)
        sums += (weights @ ends[:-1].T + biases[:, None])[..., None]
        return self.link(sums)[explained]


class OneHiddenLayer(Dense):
    """A network with one hidden layer and a softmax."""

    def predict_masked(self, masked: MaskedRows, explained: int) -> Floats:
        (weights, biases), (last_weights, last_biases) = self.layers
        distinct, places = masked.distinct()
        ends, to_margins = np.ascontiguousarray(self.encoder(masked.ends)), relative_margins(explained, last_weights)
        margins = np.repeat(relative_margins(explained, last_biases)[:, None], len(distinct.coalitions) + 1, axis=1)
        terms = aligned((len(masked.row), DOUBLE_LANES), np.float64)
        for start in range(0, len(weights), DOUBLE_LANES):
            tables = (_lanes(each[:, start:]) for each in (weights.T, ends @ weights.T + biases, to_margins))
            _add_margins(margins, distinct, ends, self.encoder.feature_of, terms, *tables)
        return relative_softmax(margins)[places]


def _lanes(table: Floats) -> Floats:
    """Copy the first vector's worth of units into an aligned table, padded with zeros."""
    lanes = aligned((len(table), DOUBLE_LANES), np.float64, 0)
    lanes[:, : table.shape[1]] = table[:, :DOUBLE_LANES]
    return lanes


@njit(cache=True)
def _add_margins(
    margins: Floats,
    masked: DistinctRows,
    ends: Floats,
    feature_of: Ints,
    terms: Floats,
    weights: Floats,
    end_sums: Floats,
    to_margins: Floats,
) -> None:
    """Add some hidden units' share to each sample's relative margins. `terms` is room for each feature's term."""
    row, features = len(ends) - 1, len(terms)
    swaps = np.empty(features, np.int64)
    for b in range(row):
        for feature in range(features):
            store(terms, feature, broadcast(0.0))
        for column in range(len(feature_of)):
            if ends[row, column] != ends[b, column]:
                term = multiply(load(weights, column), broadcast(ends[row, column] - ends[b, column]))
                store(terms, feature_of[column], add(load(terms, feature_of[column]), term))
        change = broadcast(0.0)
        for sample in range(masked.starts[b], masked.starts[b + 1]):
            if not repeats_swaps(masked, b, sample):
                change = broadcast(0.0)
                for swap in range(list_swaps(masked, b, sample, swaps)):
                    change = add(change, load(terms, swaps[swap]))
            end, sign = (row, -1.0) if masked.from_row[masked.coalitions[sample]] else (b, 1.0)
            units = maximum(add(load(end_sums, end), multiply(broadcast(sign), change)), broadcast(0.0))
            for other in range(len(margins)):
                margins[other, np.uint64(sample)] += dot(units, load(to_margins, other))


def svm(estimator: Any, encoder: Encoder) -> Dense:
    calibrated, *others = estimator.calibrated_classifiers_
    if others or estimator.method != "sigmoid" or type(calibrated.estimator).__name__ != "LinearSVC":
        raise UnknownModel
    slopes, offsets = np.array([(each.a_, each.b_) for each in calibrated.calibrators]).T
    margin = calibrated.estimator
    return Linear(encoder, [(slopes[:, None] * margin.coef_, slopes * margin.intercept_ + offsets)], _shared_sigmoids)


def mlp(estimator: Any, encoder: Encoder) -> Dense:
    if estimator.activation != "relu":
        raise UnknownModel
    layers = [(weights.T, biases) for weights, biases in zip(estimator.coefs_, estimator.intercepts_, strict=True)]
    return (OneHiddenLayer if len(layers) == 2 else Dense)(encoder, layers)


def network(estimator: Any, encoder: Encoder) -> Dense:
    kinds = [type(layer).__name__ for layer in estimator.module]
    layers = [
        (layer.weight.detach().numpy(), layer.bias.detach().numpy())
        for layer in estimator.module
        if hasattr(layer, "weight")
    ]
    convolved = kinds[:5] == ["Unflatten", "Conv1d", "ReLU", "AvgPool1d", "Flatten"] and layers[0][0].shape[2] == 3
    if kinds[5 * convolved :] != ["Linear", "ReLU"] * (len(layers) - convolved - 1) + ["Linear"]:
        raise UnknownModel
    return Convolutional(encoder, layers[0], layers[1:]) if convolved else Dense(encoder, layers)


def _shared_sigmoids(scores: Floats) -> Floats:
    """Turn scores into scikit-learn's calibrated probabilities in place. They fall as the score rises."""
    np.exp(np.minimum(scores, 700, out=scores), out=scores)
    scores += 1
    np.reciprocal(scores, out=scores)
    if len(scores) == 1:
        return np.concatenate([1 - scores, scores])
    scores /= scores.sum(axis=0)
    return scores
