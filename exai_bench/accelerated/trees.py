"""Sums of decision trees, evaluated for many rows or coalitions at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from exai_bench.accelerated.form import Form, leads_over, softmax, softmax_share
from exai_bench.accelerated.probes import Probes
from exai_bench.arrays import Bools, Floats, Ints

BLOCK = 128  # rows that pass through the trees together


class Nodes(NamedTuple):
    """Trees one after the other, each in preorder: a node's left child is the next node."""

    starts: Ints  # per tree, and one past the end
    outputs: Ints  # per tree, the first output that it adds to
    feature: Ints  # negative in a leaf
    threshold: Floats  # values up to this go left; in the precision that the library rounds rows to
    right: Ints
    values: Floats  # outputs of one tree × nodes


@dataclass(frozen=True, eq=False)
class Trees(Form):
    nodes: Nodes
    margins: bool  # whether the sums go through a softmax; else the trees' probabilities are averaged

    def predict_proba(self, X: Floats) -> Floats:
        return self._link(_sums(self._read(X), self.nodes, self._outputs()).T.copy()).T

    def answer(self, probes: Probes, explained: int) -> Floats:
        row, background = self._read(probes.row), self._read(probes.background)
        if not self.margins:
            nodes = self.nodes._replace(values=self.nodes.values[explained : explained + 1])
            return self._link(_mixed_sums(row, background, probes.masks, nodes, 1))[0]
        if len(self.nodes.values) < self._outputs():  # each tree serves one class
            return softmax(_mixed_sums(row, background, probes.masks, self.nodes, self._outputs()))[explained]
        nodes = self.nodes._replace(values=leads_over(explained, self.nodes.values))
        return softmax_share(_mixed_sums(row, background, probes.masks, nodes, len(nodes.values)))

    def _read(self, X: Floats) -> Floats:
        return np.ascontiguousarray(X, self.nodes.threshold.dtype)

    def _outputs(self) -> int:
        return int(self.nodes.outputs.max()) + len(self.nodes.values)

    def _link(self, sums: Floats) -> Floats:
        return softmax(sums) if self.margins else sums / len(self.nodes.outputs)


@njit(cache=True)
def _sums(X: Floats, nodes: Nodes, outputs: int) -> Floats:
    """Rows × outputs. Each node looks at a whole block of rows, which takes no branches and so is vectorised."""
    starts, first_output, feature, threshold, right, values = nodes
    sums, by_leaf = np.zeros((len(X), outputs)), values.T.copy()
    columns, at = np.zeros((X.shape[1], BLOCK), X.dtype), np.empty(BLOCK, np.uint32)
    for start in range(0, len(X), BLOCK):
        rows = min(BLOCK, len(X) - start)
        for row in range(rows):
            for column in range(X.shape[1]):
                columns[column, row] = X[start + row, column]
        for tree in range(len(first_output)):
            for row in range(BLOCK):
                at[row] = starts[tree]
            for node in range(starts[tree], starts[tree + 1]):
                if feature[node] >= 0:
                    tested, limit = np.uint64(feature[node]), threshold[node]
                    here, left, away = np.uint32(node), np.uint32(node + 1), np.uint32(right[node])
                    for row in range(BLOCK):
                        child = left if columns[tested, row] <= limit else away
                        at[row] = child if at[row] == here else at[row]
            for output in range(len(values)):
                for row in range(rows):
                    sums[np.uint64(start + row), np.uint64(first_output[tree] + output)] += by_leaf[at[row], output]
    return sums


@njit(cache=True)
def _mixed_sums(row: Floats, background: Floats, masks: Bools, nodes: Nodes, outputs: int) -> Floats:
    """Outputs × background rows × coalitions. The coalitions part only where the row and the background row do."""
    starts, first_output, feature, threshold, right, values = nodes
    coalitions = masks.shape[1]
    sums, shared = np.zeros((outputs, len(background), coalitions)), np.empty(outputs)
    reached = np.ones((len(row) + 2, coalitions), np.bool_)  # a stack: which coalitions came each way
    pending = np.empty(len(row) + 1, np.int64)
    for b in range(len(background)):
        shared[:] = 0
        for tree in range(len(first_output)):
            pending[0], top, parted = starts[tree], 0, False
            while top >= 0:
                node = pending[top]
                while feature[node] >= 0:
                    tested = feature[node]
                    ours = node + 1 if row[tested] <= threshold[node] else right[node]
                    node = node + 1 if background[b, tested] <= threshold[node] else right[node]
                    if ours != node:
                        without, within, mask = reached[top], reached[top + 1], masks[tested]
                        some_within, some_without = False, False
                        for c in range(coalitions):
                            came = without[c] | (not parted)
                            within[c], without[c] = came & mask[c], came & ~mask[c]
                            some_within |= within[c]
                            some_without |= without[c]
                        parted = True
                        if some_within and some_without:
                            pending[top], top, node = node, top + 1, ours
                        elif some_within:
                            node = ours
                            for c in range(coalitions):
                                without[c] = within[c]
                for output in range(len(values)):
                    value, total, came_here = values[output, node], sums[first_output[tree] + output, b], reached[top]
                    if not parted:
                        shared[first_output[tree] + output] += value
                    elif value:
                        for c in range(coalitions):
                            total[c] += value if came_here[c] else 0.0
                top -= 1
        for output in range(outputs):
            for c in range(coalitions):
                sums[output, b, c] += shared[output]
    return sums
