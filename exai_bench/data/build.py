"""Tables -> Dataset: plan the columns, sample the rows, split them and code them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from exai_bench.arrays import Floats
from exai_bench.data.coding import encode
from exai_bench.data.collect import Collector
from exai_bench.data.dataset import Dataset
from exai_bench.data.files import File
from exai_bench.data.frames import Origin
from exai_bench.data.hashing import row_keys
from exai_bench.data.names import match
from exai_bench.data.notes import reading_notes
from exai_bench.data.plan import Kind, make_plan
from exai_bench.data.reader import open_table
from exai_bench.data.source import Source, own_name
from exai_bench.data.split import rows_needed, split
from exai_bench.data.table import Table
from exai_bench.data.typed import Frame
from exai_bench.errors import InputError
from exai_bench.profile import Profile
from exai_bench.seeds import digest

if TYPE_CHECKING:
    from pandas import DataFrame


def open_tables(
    source: Source, frame: "DataFrame | None" = None, test_frame: "DataFrame | None" = None
) -> tuple[list[Table], list[Table]]:
    """The training and the test tables."""
    train_files, test_files = source.files()
    train: list[Table] = [Frame(frame, "The DataFrame")] if frame is not None else _opened(train_files)
    test: list[Table] = [Frame(test_frame, "The test DataFrame")] if test_frame is not None else _opened(test_files)
    if not train:
        raise InputError(f"The data set {source.name!r} has neither a path nor a DataFrame.")
    return train, test


def _opened(files: Sequence[File]) -> list[Table]:
    """In an order that doesn't depend on their names: the first gives the order of the columns."""
    by_size = sorted(files, key=lambda file: file.path.stat().st_size)
    return sorted(map(open_table, by_size), key=lambda table: table.columns)


def build(source: Source, train: Sequence[Table], test: Sequence[Table], profile: Profile, seed: int) -> Dataset:
    name = source.name if source.layout else own_name(source.name)
    plan = make_plan(source, train, test)
    collector = Collector(plan, rows_needed(profile), seed, verbatim=source.columns is not None)
    rows, held_out = collector.collect(train, test)
    counts = collector.counts
    parts = split(rows, held_out, collector.labels.classes(), profile, counts, name)
    X_train, X_test, categories = encode(parts.train.cells, parts.test.cells, counts)
    # Filling may have made a test row equal to a training row.
    fresh = ~np.isin(row_keys(X_test.T, seed), row_keys(X_train.T, seed))
    counts["test rows also in training"] += int((~fresh).sum())
    if not fresh.any():
        raise InputError(f"{name} has no test row left: each is also a training row, or of a class that is left out.")

    features = dict(zip(plan.kinds, source.columns or plan.kinds, strict=True))  # a model's columns keep its spelling
    classes, y_test = list(parts.classes.values()), parts.test.groups[fresh]
    notes = [*reading_notes(plan, counts, collector.complete, categories), *parts.notes, *plan.notes]
    if untested := [label for position, label in enumerate(classes) if position not in y_test]:
        notes.append(f"Classes without test rows, of which the scores say nothing: {', '.join(untested)}.")
    index = {group: position for position, group in enumerate(parts.classes)}
    origins = {
        feature: _origin(column, plan.kinds[column], train[0], values, feature if source.columns else None)
        for (column, feature), values in zip(features.items(), X_train.T, strict=True)
    }
    rule = plan.layout.biased_rule if plan.layout else None
    biased = match(rule[0], list(features)) if rule else None
    return Dataset(
        name,
        list(features.values()),
        classes,
        X_train,
        parts.train.groups,
        X_test[fresh],
        y_test,
        categories={features[column]: values for column, values in categories.items()},
        source=_digest(source, [*train, *test]),
        dropped_columns=plan.dropped,
        counts={what: count for what, count in sorted(counts.items()) if count},
        notes=notes,
        identifiers=[features[column] for column in plan.identifiers],
        separate_test=bool(test),
        biased_rule=(features[biased], rule[1]) if rule and biased else None,
        label=plan.label,
        labels={label: index[group] for label, group in sorted(collector.labels.spellings.items()) if group in index},
        origins=origins,
    )


def _origin(column: str, kind: Kind, table: Table, values: Floats, asked_as: str | None) -> Origin:
    dtype = table.dtypes.get(column)
    if kind == "bool":
        dtype = "bool"
    elif kind == "number" and dtype is None and (values == np.rint(values)).all():
        dtype = "int64"
    spelled = table.spelled.get(column, column)
    return Origin(spelled if asked_as in (None, str(spelled)) else asked_as, dtype)


def _digest(source: Source, tables: Sequence[Table]) -> str:
    frames = [table.digest() for table in tables if isinstance(table, Frame)]
    return digest(source.digest(), frames) if frames else source.digest()
