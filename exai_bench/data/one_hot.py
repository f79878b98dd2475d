"""Recognising the columns that one-hot encoding made of one categorical column."""

import re
from collections.abc import Iterator, Mapping, Sequence
from os.path import commonprefix

import numpy as np
import pyarrow as pa

from exai_bench.arrays import Bools
from exai_bench.data.coding import NONE_SET, one_hot_category

SEPARATOR = re.compile(r"[_=.: -]")
PREDICATES = ("is", "has")  # such a prefix is shared by flags that have nothing to do with each other
BY_CHANCE = 5  # rows in which independent flags would both be set, before it means something that they never are


def one_hot_groups(flags: Mapping[str, Bools]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each group's name, and the value that each of its columns means.

    A group's columns share a prefix, as `pandas.get_dummies` names them, or else stand side by side.
    """
    left = dict(flags)
    prefixes = {name[: found.end()] for name in flags for found in SEPARATOR.finditer(name, 1)}
    for prefix in sorted(prefixes, key=lambda prefix: (len(prefix), prefix)):
        members = [name for name in left if name.startswith(prefix)]
        if len(members) > 1 and _is_group([left[name] for name in members], prefix[:-1].lower() not in PREDICATES):
            shared = commonprefix(members)  # noqa: RUF071  (these are no paths)
            end = max(found.end() for found in SEPARATOR.finditer(shared))
            yield shared[: end - 1], {name: name[end:] or name for name in members}
            left = {name: values for name, values in left.items() if name not in members}
    names = list(left)
    while names:
        members = _complete_run(names, left)
        if members:
            yield "|".join(members), {name: name for name in members}
        names = names[max(1, len(members)) :]


def _is_group(flags: Sequence[Bools], may_lack_one: bool) -> bool:
    """Tell whether exactly one flag is set in every row, or at most one, as with `drop_first`."""
    set_per_row, shares = np.sum(flags, axis=0), np.mean(flags, axis=1)
    if set_per_row.max() > 1 or np.count_nonzero(shares) < 2:
        return False
    by_chance = len(set_per_row) * (shares.sum() ** 2 - (shares**2).sum()) / 2
    return bool(set_per_row.all() or (may_lack_one and by_chance >= BY_CHANCE))


def _complete_run(names: Sequence[str], flags: Mapping[str, Bools]) -> list[str]:
    """Return the first names, if each is set somewhere and exactly one of them is set in every row."""
    covered = np.zeros_like(flags[names[0]])
    for count, name in enumerate(names, 1):
        if not flags[name].any() or (covered & flags[name]).any():
            break
        covered |= flags[name]
        if covered.all():
            return list(names[:count]) if count > 1 else []
    return []


def merged(values: Sequence[str], flags: Sequence[Bools]) -> pa.Array:
    """Turn a group's columns into one column of categories."""
    table = np.column_stack(flags)
    set_per_row = table.sum(axis=1)
    categories = np.array([*values, NONE_SET], dtype=object)[np.where(set_per_row, table.argmax(axis=1), -1)]
    for row in np.flatnonzero(set_per_row > 1):
        categories[row] = one_hot_category(values, table[row])
    return pa.array(categories, pa.string())
