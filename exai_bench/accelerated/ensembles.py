"""Reads the libraries' tree ensembles into `Trees`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from exai_bench.accelerated.form import UnknownModel
from exai_bench.accelerated.trees import Nodes, Trees
from exai_bench.arrays import Floats

Tree = tuple[Any, Any, Any, Any]  # per node in preorder: feature, threshold, right child, values


def forest(estimator: Any) -> Trees:
    return Trees(_join([_from_sklearn(each, np.asarray) for each in estimator.estimators_]), margins=False)


def adaboost(estimator: Any) -> Trees:
    """What a leaf adds to all classes alike is left out, as the softmax ignores it."""
    classes, weights = len(estimator.classes_), estimator.estimator_weights_

    def margins(shares: Floats) -> Floats:
        if getattr(estimator, "algorithm", None) == "SAMME.R":  # the default before scikit-learn 1.6
            return np.log(shares.clip(np.finfo(float).eps))
        return np.eye(classes)[shares.argmax(axis=1)] * classes / (classes - 1) ** 2

    weights = weights[: len(estimator.estimators_)] / weights.sum()  # boosting may have stopped early
    trees = [_from_sklearn(tree, margins, weight) for tree, weight in zip(estimator.estimators_, weights, strict=True)]
    return Trees(_join(trees), margins=True)


def lightgbm(estimator: Any) -> Trees:
    model = estimator.booster_.dump_model()
    trees = [_from_lightgbm(each["tree_structure"]) for each in model["tree_info"]]
    return Trees(_join(trees, model["num_tree_per_iteration"]), margins=True)


def _rounded_down(thresholds: Floats) -> Any:
    """To single precision, in which scikit-learn takes rows, such that every one of those goes the same way."""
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
