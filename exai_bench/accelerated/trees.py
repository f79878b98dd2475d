"""Tree ensembles: evaluates them for many rows or coalitions at once, and reads them from the libraries' models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from exai_bench.accelerated.evaluator import (
    Evaluator,
    MaskedRows,
    UnknownModel,
    relative_margins,
    relative_softmax,
    softmax,
)
from exai_bench.arrays import Bools, Floats, Ints

BLOCK = 128  # rows that pass through the trees together
Tree = tuple[Any, Any, Any, Any]  # per node in preorder: feature, threshold, right child, values


class Nodes(NamedTuple):
    """The trees lie one after the other, each in preorder, so that a node's left child is the next node."""

    starts: Ints  # per tree, and one past the end
    outputs: Ints  # per tree, the first output that it adds to
    feature: Ints  # negative in a leaf
    threshold: Floats  # values up to this go left; in the precision that the library rounds rows to
    right: Ints
    values: Floats  # outputs of one tree × nodes


@dataclass(eq=False)
class TreeEnsemble(Evaluator):
    nodes: Nodes
    margins: bool  # whether the sums go through a softmax; else the trees' probabilities are averaged

    def predict_proba(self, X: Floats) -> Floats:
        return self._link(_sums(self._read(X), self.nodes, self._outputs()).T.copy()).T

    def predict_masked(self, masked: MaskedRows, explained: int) -> Floats:
        row, background = self._read(masked.row), self._read(masked.background)
        if not self.margins:
            nodes = self.nodes._replace(values=self.nodes.values[explained : explained + 1])
            return self._link(_masked_sums(row, background, masked.masks, nodes, 1))[0]
        if len(self.nodes.values) < self._outputs():  # each tree serves one class
            return softmax(_masked_sums(row, background, masked.masks, self.nodes, self._outputs()))[explained]
        nodes = self.nodes._replace(values=relative_margins(explained, self.nodes.values))
        return relative_softmax(_masked_sums(row, background, masked.masks, nodes, len(nodes.values)))

    def _read(self, X: Floats) -> Floats:
        return np.ascontiguousarray(X, self.nodes.threshold.dtype)

    def _outputs(self) -> int:
        return int(self.nodes.outputs.max()) + len(self.nodes.values)

    def _link(self, sums: Floats) -> Floats:
        return softmax(sums) if self.margins else sums / len(self.nodes.outputs)


@njit(cache=True)
def _sums(X: Floats, nodes: Nodes, outputs: int) -> Floats:
    """Sum the leaves' values, as rows × outputs. Each node tests a whole block of rows, which is vectorised."""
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
def _masked_sums(row: Floats, background: Floats, masks: Bools, nodes: Nodes, outputs: int) -> Floats:
    """Sum the leaves' values, as outputs × background rows × coalitions, in one walk per tree and background row."""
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


def forest(estimator: Any) -> TreeEnsemble:
    return TreeEnsemble(_join([_from_sklearn(each, np.asarray) for each in estimator.estimators_]), margins=False)


def adaboost(estimator: Any) -> TreeEnsemble:
    """Read AdaBoost. What a leaf adds to all classes alike is left out, as the softmax ignores it."""
    classes, weights = len(estimator.classes_), estimator.estimator_weights_

    def margins(shares: Floats) -> Floats:
        if getattr(estimator, "algorithm", None) == "SAMME.R":  # the default before scikit-learn 1.6
            return np.log(shares.clip(np.finfo(float).eps))
        return np.eye(classes)[shares.argmax(axis=1)] * classes / (classes - 1) ** 2

    weights = weights[: len(estimator.estimators_)] / weights.sum()  # boosting may have stopped early
    trees = [_from_sklearn(tree, margins, weight) for tree, weight in zip(estimator.estimators_, weights, strict=True)]
    return TreeEnsemble(_join(trees), margins=True)


def lightgbm(estimator: Any) -> TreeEnsemble:
    model = estimator.booster_.dump_model()
    trees = [_from_lightgbm(each["tree_structure"]) for each in model["tree_info"]]
    return TreeEnsemble(_join(trees, model["num_tree_per_iteration"]), margins=True)


def _rounded_down(thresholds: Floats) -> Any:
    """Round thresholds to single precision, as scikit-learn does rows, such that every row still goes the same way."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _from_sklearn(estimator: Any, values: Callable[[Floats], Floats], weight: float = 1) -> Tree:
    tree = estimator.tree_
    left, right = tree.children_left.tolist(), tree.children_right.tolist()
    order, waiting = [], [0]  # trees with a limit on their leaves are stored best first
    while waiting:
        order.append(node := waiting.pop())
        if left[node] >= 0:
            waiting += right[node], left[node]
    right_places = np.argsort(order)[tree.children_right[order]]
    threshold = _rounded_down(tree.threshold[order])
    return tree.feature[order], threshold, right_places, weight * values(tree.value[order, 0])


def _from_lightgbm(root: dict[str, Any]) -> Tree:
    nodes: list[list[Any]] = []

    def visit(node: dict[str, Any]) -> None:
        nodes.append(
            entry := [node.get("split_feature", -1), float(node.get("threshold", 0)), 0, [node.get("leaf_value", 0)]]
        )
        if "split_feature" in node:
            if node["decision_type"] != "<=" or node["missing_type"] == "Zero":
                raise UnknownModel
            visit(node["left_child"])
            entry[2] = len(nodes)
            visit(node["right_child"])

    visit(root)
    feature, threshold, right, values = map(np.array, zip(*nodes, strict=True))
    return feature, threshold, right, values


def _join(trees: Sequence[Tree], outputs_in_turn: int = 1) -> Nodes:
    feature, threshold, right, values = map(np.concatenate, zip(*trees, strict=True))
    sizes = [len(tree[0]) for tree in trees]
    starts = np.cumsum([0, *sizes])
    return Nodes(
        starts,
        np.arange(len(trees)) % outputs_in_turn,
        feature.astype(np.int64),
        threshold,
        right + np.repeat(starts[:-1], sizes),
        np.ascontiguousarray(values.T, np.float64),
    )
