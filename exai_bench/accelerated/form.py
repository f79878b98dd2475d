"""A known model, recast for speed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from numba import njit

from exai_bench.accelerated.probes import Probes
from exai_bench.arrays import Bools, Floats, Ints
from exai_bench.models.trained import Encoder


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
        distinct, places = probes.distinct()
        backgrounds, coalitions = np.repeat(np.arange(len(places)), np.diff(distinct.starts)), distinct.coalitions
        ends = np.ascontiguousarray(self.encoder(probes.ends))
        masks = np.ascontiguousarray(probes.masks[self.encoder.feature_of].T)
        found = np.zeros(len(coalitions) + 1)  # never empty, even if no probe is wanted
        for part in self._batches(len(coalitions)):
            found[part] = self.from_encoded(_mix(ends, masks, backgrounds[part], coalitions[part]))[:, explained]
        return found[places]

    def _batches(self, rows: int) -> Iterator[slice]:
        return (slice(start, min(start + self.batch, rows)) for start in range(0, rows, self.batch))


def softmax(margins: Floats) -> Floats:
    """In place, with classes first."""
    margins = _per_class(margins)
    margins -= margins.max(axis=0)
    np.exp(margins, out=margins)
    margins /= margins.sum(axis=0)
    return margins


def softmax_share(leads: Floats) -> Floats:
    """In place: one class's probability, from each other class's lead over it in margin, with classes first."""
    with np.errstate(over="ignore"):
        total = np.exp(leads, out=leads).sum(axis=0, initial=1)
    return np.reciprocal(total, out=total)


def leads_over(explained: int, margins: Floats) -> Floats:
    """With classes first, each other class's margin less the explained class's; also for anything they are sums of."""
    margins = _per_class(margins)
    return np.delete(margins, explained, axis=0) - margins[explained]


def _per_class(margins: Floats) -> Floats:
    """A single margin is that of the second of two classes."""
    return np.concatenate([np.zeros_like(margins), margins]) if len(margins) == 1 else margins


@njit(cache=True)
def _mix(ends: Floats, masks: Bools, backgrounds: Ints, coalitions: Ints) -> Floats:
    mixed, row = np.empty((len(coalitions), ends.shape[1])), ends[-1]
    for probe in range(len(mixed)):
        mask, other, out = masks[coalitions[probe]], ends[backgrounds[probe]], mixed[probe]
        for column in range(len(out)):
            inside, outside = row[column], other[column]
            out[column] = inside if mask[column] else outside
    return mixed
