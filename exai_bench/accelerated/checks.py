"""Comparisons with the libraries, each made once per model in a process."""

from collections.abc import Callable, Hashable
from weakref import WeakKeyDictionary, ref

import numpy as np

from exai_bench.arrays import Floats
from exai_bench.models.attack import Hidden, Scaffold
from exai_bench.models.base import Model

TOLERANCE = 1e-4  # of a row's largest value
ROUNDING = 1e-9  # what two ways of computing a zero may differ by

_objections: WeakKeyDictionary[Model, dict[Hashable, str]] = WeakKeyDictionary()


def difference(ours: Floats, theirs: Floats) -> float:
    """The largest in any row, as a share of that row's largest value."""
    sizes = np.maximum(np.abs(theirs).max(axis=1), ROUNDING / TOLERANCE)
    return float((np.abs(ours - theirs).max(axis=1) / sizes).max())


def once(model: Model, question: Hashable, check: Callable[[], str]) -> str:
    """The objection that `check` has, if any. Wrappers of the same parts share it, and it goes when the parts do."""
    *others, owner = _parts(model)
    answers, key = _objections.setdefault(owner, {}), (question, *map(ref, others))
    if key not in answers:
        answers[key] = check()
    return answers[key]


def _parts(model: Model) -> list[Model]:
    if isinstance(model, Scaffold):
        return _parts(model.hidden) + _parts(model.detector.forest)
    return _parts(model.model) if isinstance(model, Hidden) else [model]
