"""A known model, recast for speed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from numba import njit

from exai_bench.arrays import Bools, Floats, Ints
from exai_bench.explainers.fast.probes import Probes
from exai_bench.models.encoding import Encoder


class UnknownModel(Exception):
    """The model has no form, and is left to the libraries."""


class Form(ABC):
    @abstractmethod
    def predict_proba(self, X: Floats) -> Floats: ...

    @abstractmethod
    def answer(self, probes: Probes, explained: int) -> Floats:
        """One class's probability for each background row and coalition."""


class Encoded(Form):
    """A model behind an encoder. As that codes each feature by itself, probes can be mixed after encoding."""

    batch: int  # rows at a time

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    @abstractmethod
    def from_encoded(self, encoded: Floats) -> Floats:
        """Probabilities, rows × classes."""

    def predict_proba(self, X: Floats) -> Floats:
        return np.concatenate([self.from_encoded(self.encoder(X[part])) for part in self._batches(len(X))])

    def answer(self, probes: Probes, explained: int) -> Floats:
        backgrounds, coalitions, places = probes.distinct
        ends = np.ascontiguousarray(self.encoder(np.vstack([probes.background, probes.row])))
        masks = np.ascontiguousarray(probes.masks[self.encoder.feature_of].T)
        found = np.zeros(len(coalitions) + 1)  # never empty, even if no probe is wanted
        for part in self._batches(len(coalitions)):
            found[part] = self.from_encoded(_mix(ends, masks, backgrounds[part], coalitions[part]))[:, explained]
        return found[places]

    def _batches(self, rows: int) -> Iterator[slice]:
        return (slice(start, min(start + self.batch, rows)) for start in range(0, rows, self.batch))


def softmax(margins: Floats) -> Floats:
    """In place, with classes first. A single margin is that of the second of two classes."""
    if len(margins) == 1:
        margins = np.concatenate([np.zeros_like(margins), margins])
    margins -= margins.max(axis=0)
    np.exp(margins, out=margins)
    margins /= margins.sum(axis=0)
    return margins


@njit(cache=True)
def _mix(ends: Floats, masks: Bools, backgrounds: Ints, coalitions: Ints) -> Floats:
    mixed, row = np.empty((len(coalitions), ends.shape[1])), ends[-1]
    for probe in range(len(mixed)):
        mask, other, out = masks[coalitions[probe]], ends[backgrounds[probe]], mixed[probe]
        for column in range(len(out)):
            inside, outside = row[column], other[column]
            out[column] = inside if mask[column] else outside
    return mixed
