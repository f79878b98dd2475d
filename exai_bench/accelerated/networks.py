"""Reads the linear SVM, the MLP and the torch networks into layers."""

from typing import Any

import numpy as np

from exai_bench.accelerated.form import UnknownModel
from exai_bench.accelerated.layers import Convolved, Dense
from exai_bench.accelerated.shallow import Linear, Shallow
from exai_bench.arrays import Floats
from exai_bench.models.trained import Encoder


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
    return (Shallow if len(layers) == 2 else Dense)(encoder, layers)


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
