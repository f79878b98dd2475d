"""Layers on the encoded row."""

from collections.abc import Callable

import numpy as np
from numba import njit

from exai_bench.accelerated.form import Encoded, softmax
from exai_bench.arrays import Floats
from exai_bench.models.trained import Encoder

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
