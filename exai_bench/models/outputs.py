"""From what a user's model returns to probabilities of the data set's classes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.data.dataset import Dataset
from exai_bench.data.names import label_key
from exai_bench.errors import InputError

TOLERANCE = 1e-3
LEFT_OUT = -1


def probabilities(name: str, returned: Any, rows: int) -> Floats:
    """Check an answer and return it as rows × the model's own classes. A single column is the second of two."""
    lead = f"The model {name!r} returned"
    try:
        found = np.asarray(returned.detach() if hasattr(returned, "detach") else returned, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{lead} a {type(returned).__name__} that is not numbers.") from None
    if found.ndim not in (1, 2) or len(found) != rows or not found.size:
        raise InputError(f"{lead} the shape {found.shape} for {rows} rows. It must be rows × classes.")
    found = found.reshape(rows, -1)
    if bad := int((~np.isfinite(found)).any(axis=1).sum()):
        raise InputError(f"{lead} NaN or infinity for {bad} of {rows} rows.")
    if not are_probabilities(found):
        fault = "that are not probabilities: each must be from 0 to 1, and a row's must add up to 1."
        raise InputError(f"{lead} values from {found.min():.3g} to {found.max():.3g} {fault}", f"{lead} values {fault}")
    return np.hstack([1 - found, found]) if found.shape[1] == 1 else found


def are_probabilities(found: Floats) -> bool:
    in_range = found.min() >= -TOLERANCE and found.max() <= 1 + TOLERANCE
    return bool(in_range and (found.shape[1] == 1 or np.abs(found.sum(axis=1) - 1).max() <= TOLERANCE))


def by_name(classes: Iterable[Any], data: Dataset) -> Ints:
    """Return the data's class for each of the model's, which may be a class or a label as the table spells it."""
    known = {_key(label): index for label, index in data.labels.items()}
    known |= {_key(label): index for index, label in enumerate(data.classes)}
    return np.array([known.get(_key(label), LEFT_OUT) for label in classes])


def same_classes(some: Iterable[Any], others: Iterable[Any]) -> bool:
    return set(map(_key, some)) == set(map(_key, others))


def matched(name: str, classes: Sequence[Any] | None, count: int, data: Dataset) -> Ints | None:
    """Return the data's class for each of the model's `count` outputs, or None if only their order is known."""
    if classes is not None and len(classes) != count:
        raise InputError(f"The model {name!r} gives {count} probabilities a row, and {len(classes)} classes are named.")
    named = by_name(classes or (), data)
    shared = len(set(named) - {LEFT_OUT})
    numbered = classes is None or list(map(_key, classes)) == list(range(count))
    if numbered and count == len(data.classes) > shared:
        return None
    if shared < 2:
        own = f"the classes {', '.join(map(str, classes))}" if classes else f"{count} unnamed classes"
        raise InputError(
            f"The model {name!r} has {own}, and {data.name} has {', '.join(data.classes)}. "
            "Name the model's, in its order, as `classes`."
        )
    return named


def check_order(name: str, found: Floats, y: Ints, data: Dataset) -> None:
    """Refuse to take unnamed classes in the data's order when the model plainly has another."""
    from scipy.optimize import linear_sum_assignment

    recall = np.zeros((found.shape[1],) * 2)  # output × class
    np.add.at(recall, (found.argmax(axis=1), y), 1 / np.bincount(y)[y] / len(set(y)))
    outputs, classes = linear_sum_assignment(recall, maximize=True)
    best = recall[outputs, classes].sum()
    if best >= 0.7 and best - recall.trace() >= 0.15:
        raise InputError(
            f"The model {name!r} does not name its classes, and they are not in the order of {data.name}, which is "
            f"{data.classes}. Name them as `classes`; its answers suggest {[data.classes[each] for each in classes]}."
        )


def class_notes(classes: Sequence[Any], class_of: Ints, predicted: Ints, data: Dataset) -> list[str]:
    """Describe how the two sets of classes differ. `predicted` is the model's own first choice for each test row."""
    notes = []
    if extra := [str(label) for label, index in zip(classes, class_of, strict=True) if index == LEFT_OUT]:
        notes.append(
            f"It knows classes that the data lacks ({', '.join(extra)}), and predicts one for "
            f"{np.mean(class_of[predicted] == LEFT_OUT):.1%} of the test rows. There, the likeliest of the data's "
            "classes counts as its prediction."
        )
    if lacking := [label for index, label in enumerate(data.classes) if index not in class_of]:
        notes.append(f"It does not know {', '.join(lacking)}, so it gets all rows of that kind wrong.")
    if merged := [label for index, label in enumerate(data.classes) if (class_of == index).sum() > 1]:
        notes.append(f"Several of its classes make up each of {', '.join(merged)}; their probabilities are added.")
    return notes


def _key(label: Any) -> str | float:
    """Return a key that is equal for labels that reading a table would merge."""
    text = label_key(str(label))
    try:
        return float({"false": 0, "true": 1}.get(text, text))
    except ValueError:
        return text
