"""From attributions to importances and rankings."""

import numpy as np

from exai_bench.arrays import Bools, Floats, Ints
from exai_bench.explainers.base import Attributions


def importance(values: Floats) -> Floats:
    """The global importance: each feature's mean absolute attribution."""
    return np.abs(values).mean(axis=0)


def relative(values: Floats) -> Floats:
    """As shares of the largest along the last axis, rounded so that rounding errors can't order equals."""
    largest = np.abs(values).max(axis=-1, keepdims=True)
    return (values / np.where(largest > 0, largest, 1)).round(9)


def ranked(values: Floats, rng: np.random.Generator) -> Ints:
    """Feature numbers along the last axis, largest value first, ties in random order."""
    return np.lexsort((rng.random(values.shape), -relative(values)))


def in_top(values: Floats, k: int) -> Bools:
    """Which features are among the k largest in size. Zeros are not, nor is a tie that crosses the k-th place."""
    sizes = np.abs(relative(values))
    if k >= sizes.shape[-1]:
        return sizes > 0
    return sizes > np.sort(sizes, axis=-1)[..., [-k - 1]]


def top_count(features: int) -> int:
    """How many features count as the top."""
    return max(1, min(20 if features >= 60 else 10 if features >= 30 else 5, features // 2))


def finite(values: Floats) -> Floats:
    """The values, with zeros for each row that has any that is not finite."""
    return np.where(np.isfinite(values).all(axis=1, keepdims=True), values, 0.0)


def degenerate(values: Floats, classes: Ints) -> Bools:
    """Per row: is it all zero, not finite, or the same as a row of another predicted class?"""
    values = finite(values)
    _, vector = np.unique(values, axis=0, return_inverse=True)
    vector = vector.ravel()
    classes_per_vector = np.bincount(np.unique(np.column_stack([vector, classes]), axis=0)[:, 0])
    return ~values.any(axis=1) | (classes_per_vector[vector] > 1)


def sound(*runs: Attributions) -> Floats:
    """The values of these runs, with degenerate rows set to zero, which earns nothing in any metric.

    Values that add up to the model's output may be equal for different classes, as for a rule on one feature.
    """
    values = np.concatenate([run.values for run in runs])
    classes = np.concatenate([run.classes * (run.additivity_gap is None) for run in runs])
    return np.where(degenerate(values, classes)[:, None], 0.0, values)
