"""Columns that repeat the label. A feature that merely predicts it well is no leak."""

import re

import numpy as np

from exai_bench.arrays import Ints
from exai_bench.data.limits import MIN_CLASS_ROWS
from exai_bench.data.names import loose
from exai_bench.data.survey import Survey

LABEL_NAME = re.compile(
    r"\w*labels?\w*|y|(is|binary|multi|sub)?(attack|class|category|target|alert|anomaly|malicious|malware|intrusion"
    r"|threat|benign|normal)(cat|category|class|type|name|family|id|code|flag|num|number|map|enc|encoded|binary)*"
    r"|groundtruth|verdict|outcome|pred(icted|iction)?"
)
NORMAL = {"normal", "normalflow", "normaltraffic", "benign", "none", "legitimate", "0", "00", "false"}
NEARLY = 0.9  # the share of guessing errors that a column named like a label must remove


def leak(column: str, label: str, sample: Survey) -> str | None:
    """Why the column is a second label, if it is one."""
    if not (rows := _telling_rows(column, sample)):
        return None
    (codes, groups), sizes = rows, np.bincount(sample.groups)
    follows, decides = _explained(codes, groups), _explained(groups, codes)
    normal = groups == max(np.unique(groups), key=lambda group: (loose(sample.classes[group]) in NORMAL, sizes[group]))
    # Coarser and finer labels alike have one value for normal traffic, which no attack has.
    marks_normal = np.array_equal(codes == codes[normal][0], normal)
    if marks_normal and follows == 1:
        return "gives the label away: it has one value per class"
    if marks_normal and decides == 1 and sample.columns[column].words:
        return "gives the label away: each of its values belongs to one class"
    derived = re.match(rf"{re.escape(label)}[\W_]", column, re.IGNORECASE)  # such as a one-hot column of the label
    if (derived or LABEL_NAME.fullmatch(loose(column))) and max(follows, decides) >= NEARLY:
        return "a second label"
    return None


def names_the_class(column: str, sample: Survey) -> bool:
    """Whether it is text that settles the class. That may be a capture's file name, or a very good feature."""
    if not (sample.columns[column].words and (rows := _telling_rows(column, sample))):
        return False
    codes, groups = rows
    return _explained(groups, codes) == 1


def _telling_rows(column: str, sample: Survey) -> tuple[Ints, Ints] | None:
    """The values and classes of the rows whose class is large enough; None if they can't show a leak."""
    large = np.bincount(sample.groups)[sample.groups] >= MIN_CLASS_ROWS
    codes, groups = sample.columns[column].codes[large], sample.groups[large]
    return (codes, groups) if len(np.unique(groups)) > 1 and 1 < len(np.unique(codes)) <= len(codes) / 5 else None


def _explained(target: Ints, given: Ints) -> float:
    """The share of the errors in guessing `target` that knowing `given` removes (Goodman and Kruskal's lambda)."""
    width = target.max() + 1
    pairs, counts = np.unique(given * width + target, return_counts=True)
    best = np.zeros(given.max() + 1, dtype=np.int64)
    np.maximum.at(best, pairs // width, counts)
    blind = np.bincount(target).max()
    return float((best.sum() - blind) / (len(target) - blind))
