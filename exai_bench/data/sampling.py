"""Drawing rows as equally per class as the data allows."""

import numpy as np

from exai_bench.arrays import Ints


def balanced(y: Ints, count: int, rng: np.random.Generator) -> Ints:
    """At most `count` distinct row numbers. Classes take turns, so every prefix is balanced too."""
    shuffled = rng.permutation(len(y))
    turn = np.empty(len(y), dtype=np.int64)
    for label in np.unique(y):
        members = y[shuffled] == label
        turn[members] = np.arange(members.sum())
    return shuffled[np.argsort(turn, kind="stable")[:count]]
