"""From samples of distinct rows to a profile's training and test rows."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from exai_bench.arrays import Ints
from exai_bench.data.hashing import mix
from exai_bench.data.limits import MIN_CLASS_ROWS
from exai_bench.data.pool import Rows
from exai_bench.data.sampling import ranks, trimmed
from exai_bench.errors import InputError
from exai_bench.profile import Profile

TRAIN_TENTHS = 7


@dataclass(frozen=True)
class Split:
    train: Rows  # here `groups` are indices into `classes`
    test: Rows
    classes: dict[int, str]  # by their former group
    notes: list[str]


def rows_needed(profile: Profile) -> int:
    """How many distinct rows fill both of the profile's caps, with a tenth to spare."""
    return max(11 * profile.train_rows // TRAIN_TENTHS, 11 * profile.test_rows // (10 - TRAIN_TENTHS))


def split(
    rows: Rows, test: Rows | None, classes: dict[int, str], profile: Profile, counts: Counter[str], name: str
) -> Split:
    rows = _one_label(rows, list(classes), counts)
    test = None if test is None else _one_label(test, list(classes), counts)
    sizes = np.bincount(rows.groups, minlength=len(classes))
    totals = sizes if test is None else sizes + np.bincount(test.groups, minlength=len(classes))
    kept = {group: label for group, label in classes.items() if sizes[group] >= MIN_CLASS_ROWS}
    met = {group: f"{label} ({sizes[group]:,})" for group, label in classes.items() if totals[group]}
    unit = "distinct rows" if test is None else "distinct training rows"
    if len(kept) < 2:
        problem = "has only one class" if len(met) == 1 else "has too few rows"
        raise InputError(
            f"{name} {problem}: two classes need at least {MIN_CLASS_ROWS} {unit} each, and it has "
            f"{', '.join(met.values())}."
        )
    small = [group for group in met if group not in kept]
    counts["rows of small classes"] += int(totals[small].sum())
    listed = ", ".join(met[group] for group in small)
    notes = [f"Classes left out for having under {MIN_CLASS_ROWS} {unit}: {listed}."] if small else []

    if test is None:
        training = ranks(rows.groups) < (TRAIN_TENTHS * sizes[rows.groups] + 5) // 10
        rows, test = rows[training], rows[~training]
    index = _positions(list(kept), len(classes))
    return Split(_capped(rows, index, profile.train_rows), _capped(test, index, profile.test_rows), kept, notes)


def _one_label(rows: Rows, order: list[int], counts: Counter[str]) -> Rows:
    """A feature vector with several labels keeps its commonest one; on a tie, the first in `order`."""
    ranked = np.lexsort((_positions(order, len(order))[rows.groups], -rows.copies, rows.keys))
    best = ranked[np.unique(rows.keys[ranked], return_index=True)[1]]
    counts["rows with a conflicting label"] += len(rows) - len(best)
    return rows[best]


def _capped(rows: Rows, index: Ints, cap: int) -> Rows:
    """At most `cap` rows of the classes that have an index, shuffled."""
    y = index[rows.groups]
    chosen = np.flatnonzero(y >= 0)
    chosen = chosen[trimmed(y[chosen], cap)]
    return replace(rows, groups=y)[chosen[np.argsort(mix(rows.keys[chosen]))]]


def _positions(groups: list[int], count: int) -> Ints:
    """Each of `count` groups' place in the list, or -1."""
    positions = np.full(count, -1, dtype=np.int64)
    positions[groups] = np.arange(len(groups))
    return positions
