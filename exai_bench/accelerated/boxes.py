"""Training rows in a wide tree of bounding boxes, laid out so that one pass measures all children of a node."""

from typing import NamedTuple

import numpy as np

from exai_bench.accelerated.lanes import SINGLES, Singles, aligned
from exai_bench.arrays import Floats, Ints

GROUP_ROWS = SINGLES * SINGLES // 2  # leaves are not full, so this many rows make about a node of them

Level = list[tuple[int, Ints]]  # per node, its class and its children's places in the level below


class Boxes(NamedTuple):
    """Each node holds one class. Its lanes are its children, which in a leaf are training rows.

    A node has a row of `low` for each numeric column, and then one for each category: the squared distance of the
    nearest one-hot code among the child's rows. A feature's categories end with one for values that have no column.
    """

    low: Singles  # nodes × rows × lanes
    high: Singles  # inner nodes × numeric columns × lanes
    children: Ints  # inner nodes × lanes; the leaves come after the inner nodes
    labels: Ints  # per node
    roots: int  # the first nodes
    numeric: int


def build(points: Floats, numeric: int, categories: list[slice], labels: Ints) -> Boxes:
    """`points` are encoded rows: `numeric` columns, then one slice of one-hot columns per categorical feature."""
    roots, groups, leaves = _levels(points, labels)
    rows = np.hstack([points[:, :numeric], *(_code_distances(points[:, part]) for part in categories)])
    lows, highs = [rows.astype(np.float32)[:, None]], [points[:, None, :numeric].astype(np.float32)]
    for level in leaves, groups, roots:
        children = _children(level)
        unused = children[..., None] < 0
        lows.insert(0, np.where(unused, np.inf, lows[0].min(axis=1)[children]))
        highs.insert(0, np.where(unused, -np.inf, highs[0].max(axis=1)[children]))
    return Boxes(
        _by_lane(lows[:3]),
        _by_lane(highs[:2]),
        np.vstack([_children(roots) + len(roots), _children(groups) + len(roots) + len(groups)]),
        np.array([label for label, _ in roots + groups + leaves], np.int64),
        len(roots),
        numeric,
    )


def _levels(points: Floats, labels: Ints) -> tuple[Level, Level, Level]:
    roots: Level = []
    groups: Level = []
    leaves: Level = []
    for label in np.unique(labels):
        first_group = len(groups)
        for group in _split(points, np.flatnonzero(labels == label), GROUP_ROWS):
            first_leaf = len(leaves)
            leaves += [(label, rows) for rows in _split(points, group, SINGLES)]
            groups += [(label, part) for part in _runs(first_leaf, len(leaves))]
        roots += [(label, part) for part in _runs(first_group, len(groups))]
    return roots, groups, leaves


def _children(level: Level) -> Ints:
    children = np.full((len(level), SINGLES), -1)
    for lanes, (_, used) in zip(children, level, strict=True):
        lanes[: len(used)] = used
    return children


def _split(points: Floats, rows: Ints, limit: int) -> list[Ints]:
    """Cut at the mean of the most varied column until no part has more than `limit` rows."""
    parts, waiting = [], [rows]
    while waiting:
        rows = waiting.pop()
        if len(rows) <= limit:
            parts.append(rows)
            continue
        column = points[rows, points[rows[:: 1 + len(rows) // 256]].var(axis=0).argmax()]
        cut = np.count_nonzero(column < column.mean()) % len(rows) or len(rows) // 2
        waiting += np.split(rows[np.argsort(column, kind="stable")], [cut])
    return parts


def _runs(start: int, stop: int) -> list[Ints]:
    return np.array_split(np.arange(start, stop), -(-(stop - start) // SINGLES))


def _code_distances(one_hot: Floats) -> Floats:
    coded = one_hot.sum(axis=1, keepdims=True)
    return np.hstack([coded + 1 - 2 * one_hot, coded])


def _by_lane(levels: list[Singles]) -> Singles:
    table = np.concatenate(levels).transpose(0, 2, 1)
    return aligned(table.shape, np.float32, table)
