"""The models that are layers on the encoded row: the linear SVM, the MLP and the torch networks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from exai_bench.arrays import Floats
from exai_bench.explainers.fast.form import Encoded, UnknownModel, softmax
from exai_bench.explainers.fast.probes import Probes
from exai_bench.models.encoding import Encoder

Layer = tuple[Floats, Floats]  # weights as outputs × inputs, and biases


class Dense(Encoded):
    """Linear layers with a ReLU between them, and a link from the last one's outputs to probabilities."""

    batch = 1_024

    def __init__(self, encoder: Encoder, layers: list[Layer], link: Callable[[Floats], Floats] = softmax) -> None:
        super().__init__(encoder)
        self.layers, self.link = [(np.ascontiguousarray(weights), biases) for weights, biases in layers], link

    def from_encoded(self, encoded: Floats) -> Floats:
        return self._forward(encoded.T)

    def _forward(self, units: Floats) -> Floats:
        for weights, biases in self.layers[:-1]:
            units = _rectify(weights @ units, biases)
        weights, biases = self.layers[-1]
        return self.link(weights @ units + biases[:, None]).T


class Convolved(Dense):
    """Dense layers after a convolution of width 3, a ReLU and the means of pairs."""

    batch = 256

    def __init__(self, encoder: Encoder, filters: Layer, layers: list[Layer]) -> None:
        super().__init__(encoder, layers)
        self.filters = filters

    def from_encoded(self, encoded: Floats) -> Floats:
        padded = np.zeros((encoded.shape[1] + 2, len(encoded)))
        padded[1:-1] = encoded.T
        return self._forward(_convolve(padded, *self.filters))


class Linear(Dense):
    """One layer: a probe's margins are those of its background row, plus a term for each feature of the coalition."""

    def answer(self, probes: Probes, explained: int) -> Floats:
        starts, steps = first_layer(self, probes)
        return self.link(steps @ probes.masks.astype(np.float64) + starts[..., None])[explained]


def first_layer(model: Dense, probes: Probes) -> tuple[Floats, Floats]:
    """Units × background rows; and by feature, what taking the row's value adds to those."""
    (weights, biases), encoder = model.layers[0], model.encoder
    ends = encoder(np.vstack([probes.background, probes.row]))
    owners = np.eye(len(probes.row))[encoder.feature_of]
    return weights @ ends[:-1].T + biases[:, None], (weights[:, None] * (ends[-1] - ends[:-1])) @ owners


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
    return Dense(encoder, [(w.T, b) for w, b in zip(estimator.coefs_, estimator.intercepts_, strict=True)])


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
    return Convolved(encoder, layers[0], layers[1:]) if convolved else Dense(encoder, layers)


def _shared_sigmoids(scores: Floats) -> Floats:
    """In place: scikit-learn's calibrated probabilities, which fall as the score rises."""
    np.exp(np.minimum(scores, 700, out=scores), out=scores)
    scores += 1
    np.reciprocal(scores, out=scores)
    if len(scores) == 1:
        return np.concatenate([1 - scores, scores])
    scores /= scores.sum(axis=0)
    return scores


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
