"""Kernel SHAP's probes in shallow models. The first layer's sums are those of one end, plus a term per swap."""

import numpy as np
from numba import njit

from exai_bench.accelerated.form import leads_over, softmax_share
from exai_bench.accelerated.lanes import DOUBLES, add, aligned, dot, larger, load, multiply, spread, store
from exai_bench.accelerated.layers import Dense
from exai_bench.accelerated.probes import Distinct, Probes, list_swaps, repeats_swaps
from exai_bench.arrays import Floats, Ints


class Linear(Dense):
    """No hidden layer."""

    def answer(self, probes: Probes, explained: int) -> Floats:
        (weights, biases), ends = self.layers[0], self.encoder(probes.ends)
        owners = np.eye(len(probes.row))[self.encoder.feature_of]
        terms = (weights[:, None] * (ends[-1] - ends[:-1])) @ owners  # outputs × background rows × features
        sums = terms @ probes.masks.astype(np.float64)
        sums += (weights @ ends[:-1].T + biases[:, None])[..., None]
        return self.link(sums)[explained]


class Shallow(Dense):
    """One hidden layer, and a softmax."""

    def answer(self, probes: Probes, explained: int) -> Floats:
        (weights, biases), (last_weights, last_biases) = self.layers
        distinct, places = probes.distinct()
        ends, to_leads = np.ascontiguousarray(self.encoder(probes.ends)), leads_over(explained, last_weights)
        leads = np.repeat(leads_over(explained, last_biases)[:, None], len(distinct.coalitions) + 1, axis=1)
        terms = aligned((len(probes.row), DOUBLES), np.float64)
        for start in range(0, len(weights), DOUBLES):
            tables = (_lanes(each[:, start:]) for each in (weights.T, ends @ weights.T + biases, to_leads))
            _add_leads(leads, distinct, ends, self.encoder.feature_of, terms, *tables)
        return softmax_share(leads)[places]


def _lanes(table: Floats) -> Floats:
    """The first units, padded with idle ones."""
    lanes = aligned((len(table), DOUBLES), np.float64, 0)
    lanes[:, : table.shape[1]] = table[:, :DOUBLES]
    return lanes


@njit(cache=True)
def _add_leads(
    leads: Floats,
    probes: Distinct,
    ends: Floats,
    feature_of: Ints,
    terms: Floats,
    weights: Floats,
    end_sums: Floats,
    to_leads: Floats,
) -> None:
    """`terms` is room for what each swap to the row's value adds to the sums."""
    row, features = len(ends) - 1, len(terms)
    swaps = np.empty(features, np.int64)
    for b in range(row):
        for feature in range(features):
            store(terms, feature, spread(0.0))
        for column in range(len(feature_of)):
            if ends[row, column] != ends[b, column]:
                term = multiply(load(weights, column), spread(ends[row, column] - ends[b, column]))
                store(terms, feature_of[column], add(load(terms, feature_of[column]), term))
        change = spread(0.0)
        for probe in range(probes.starts[b], probes.starts[b + 1]):
            if not repeats_swaps(probes, b, probe):
                change = spread(0.0)
                for swap in range(list_swaps(probes, b, probe, swaps)):
                    change = add(change, load(terms, swaps[swap]))
            end, sign = (row, -1.0) if probes.from_row[probes.coalitions[probe]] else (b, 1.0)
            units = larger(add(load(end_sums, end), multiply(spread(sign), change)), spread(0.0))
            for lead in range(len(leads)):
                leads[lead, np.uint64(probe)] += dot(units, load(to_leads, lead))
