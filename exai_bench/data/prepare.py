"""Turning a source's tables into a Dataset: sample the distinct rows, split them, and code their cells as numbers."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exai_bench.arrays import Floats, Ints
from exai_bench.data.cells import Keys, as_numbers, as_text, mix, number, per_value, row_keys
from exai_bench.data.columns import ColumnSchema, Kind, choose_columns
from exai_bench.data.dataset import MISSING, Dataset, Origin
from exai_bench.data.names import loose, match, plain, tidy
from exai_bench.data.rows import MIN_CLASS_ROWS, Labels, Reservoir, Rows, labelled
from exai_bench.data.sampling import ranks, trimmed
from exai_bench.data.source import Source, own_name
from exai_bench.data.tables import Table
from exai_bench.errors import InputError
from exai_bench.profile import Profile

RESERVOIR_ROWS, RESERVOIR_CELLS = 250_000, 20_000_000  # the sample's size, unless the profile needs more
TRAIN_TENTHS = 7
LARGEST = float(np.finfo(np.float32).max)  # many models work in single precision, where anything larger is infinite


def prepare(source: Source, profile: Profile, seed: int) -> Dataset:
    """Read, clean, split and sample the source's tables."""
    train, test = source.tables()
    name = source.name if source.spec else own_name(source.name)
    schema = choose_columns(source, train, test)
    collector = Collector(schema, rows_needed(profile), seed, verbatim=source.columns is not None)
    rows, held_out = collector.collect(train, test)
    counts = collector.counts
    parts = split(rows, held_out, collector.labels.classes(), profile, counts, name)
    X_train, X_test, categories = encode(parts.train.cells, parts.test.cells, counts)
    # Filling may have made a test row equal to a training row.
    fresh = ~np.isin(row_keys(X_test.T, seed), row_keys(X_train.T, seed))
    counts["test rows also in training"] += int((~fresh).sum())
    if not fresh.any():
        raise InputError(f"{name} has no test row left: each is also a training row, or of a class that is left out.")

    features = schema.features
    classes, y_test = list(parts.classes.values()), parts.test.groups[fresh]
    alike = _look_alikes({name: values for name, values in categories.items() if name not in schema.identifiers})
    notes = [*_notes(schema, counts, collector.complete, alike), *parts.notes, *schema.notes]
    if untested := [label for position, label in enumerate(classes) if position not in y_test]:
        notes.append(f"Classes without test rows, of which the scores say nothing: {', '.join(untested)}.")
    index = {group: position for position, group in enumerate(parts.classes)}
    origins = {
        feature: _origin(column, schema.kinds[column], train[0], values, feature if source.columns else None)
        for (column, feature), values in zip(features.items(), X_train.T, strict=True)
    }
    rule = schema.spec.biased_rule if schema.spec else None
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
        source=source.digest(),
        dropped_columns=schema.dropped,
        counts={what: count for what, count in sorted(counts.items()) if count},
        notes=notes,
        private_notes=[
            f"In the column {name!r}, {a!r} and {b!r} count as different categories." for name, a, b in alike
        ],
        identifiers=[feature for column, feature in features.items() if column in schema.identifiers],
        separate_test=bool(test),
        biased_rule=(features[biased], rule[1]) if rule and biased else None,
        label=schema.label,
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


class Collector:
    def __init__(self, schema: ColumnSchema, needed: int, seed: int, verbatim: bool) -> None:
        self.schema, self.seed = schema, seed
        self.verbatim = verbatim  # a fitted model knows its categories as they are spelled
        self.capacity = max(needed, min(RESERVOIR_ROWS, RESERVOIR_CELLS // len(schema.kinds)))
        self.labels = Labels(schema.label, schema.spec)
        self.counts: Counter[str] = Counter()
        self.complete = True  # whether the samples hold every distinct row

    def collect(self, train: Sequence[Table], test: Sequence[Table]) -> tuple[Rows, Rows | None]:
        """Sample the training and the test rows. The test rows come first, to be compared with every training row."""
        if not test:
            return self._sample(train, np.empty(0, dtype=np.uint64))[0], None
        held_out, _ = self._sample(test, np.empty(0, dtype=np.uint64))
        rows, met = self._sample(train, np.unique(held_out.keys))
        shared = np.isin(held_out.keys, met)
        self.counts["test rows also in training"] += int(shared.sum())
        return rows, held_out[~shared]

    def _sample(self, tables: Sequence[Table], watched: Keys) -> tuple[Rows, Keys]:
        """Return a sample, and those of the sorted `watched` keys that some row had."""
        reservoir, met = Reservoir(self.capacity), np.zeros(len(watched), dtype=bool)
        by_name = sorted(self.schema.kinds, key=lambda name: (plain(name), name))
        for table, batch, groups in labelled(tables, list(self.schema.kinds), self.labels, self.counts):
            columns = {name: self._read(batch, name, kind, table) for name, kind in self.schema.kinds.items()}
            keys = row_keys((columns[name] for name in by_name), self.seed)
            reservoir.add(pa.table(columns), keys, groups)
            if len(watched):
                nearest = np.searchsorted(watched, keys).clip(max=len(watched) - 1)
                met[nearest[watched[nearest] == keys]] = True
        rows = reservoir.rows()
        self.counts["duplicate rows"] += int(rows.copies.sum()) - len(rows)
        self.complete &= reservoir.complete
        return rows, watched[met]

    def _read(self, batch: pa.Table, name: str, kind: Kind, table: Table) -> Floats | pa.Array:
        where = f"{table.name}, column {name!r}"
        if kind == "number":
            return as_numbers(batch[name], table.decimal, where)

        def category(text: str) -> str:
            if kind == "text":
                return MISSING if not tidy(text) else text if self.verbatim else tidy(text)
            if (truth := tidy(text).capitalize()) in ("False", "True"):
                return truth
            if (value := number(text)) is None or not math.isnan(value):
                raise InputError(f"{where}: {text[:60]!r} is neither true nor false.")
            return MISSING

        return pa.array(per_value(as_text(batch[name]), category, object), pa.string())


@dataclass(frozen=True)
class Split:
    train: Rows  # here `groups` are indices into `classes`
    test: Rows
    classes: dict[int, str]  # by their former group
    notes: list[str]


def rows_needed(profile: Profile) -> int:
    """Return how many distinct rows fill both of the profile's caps, with a tenth to spare."""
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
    """Give a feature vector with several labels its commonest one or, on a tie, the first in `order`."""
    ranked = np.lexsort((_positions(order, len(order))[rows.groups], -rows.copies, rows.keys))
    best = ranked[np.unique(rows.keys[ranked], return_index=True)[1]]
    counts["rows with a conflicting label"] += len(rows) - len(best)
    return rows[best]


def _capped(rows: Rows, index: Ints, cap: int) -> Rows:
    """Choose at most `cap` rows of the classes that have an index, and shuffle them."""
    y = index[rows.groups]
    chosen = np.flatnonzero(y >= 0)
    chosen = chosen[trimmed(y[chosen], cap)]
    return replace(rows, groups=y)[chosen[np.argsort(mix(rows.keys[chosen]))]]


def _positions(groups: list[int], count: int) -> Ints:
    """Return the place of each of `count` groups in the list, or -1 for those that are not in it."""
    positions = np.full(count, -1, dtype=np.int64)
    positions[groups] = np.arange(len(groups))
    return positions


def encode(train: pa.Table, test: pa.Table, counts: Counter[str]) -> tuple[Floats, Floats, dict[str, list[str]]]:
    """Code the training and the test rows, with codes and fill values that are fitted on the training rows."""
    both = pa.concat_tables([train, test])
    X, categories = np.empty(both.shape), {}
    for position, name in enumerate(both.column_names):
        if both[name].type == pa.string():
            seen = set(train[name].unique().to_pylist())
            categories[name] = sorted(seen) + sorted(set(test[name].unique().to_pylist()) - seen)
            X[:, position] = pc.index_in(both[name], pa.array(categories[name])).to_numpy()
            counts["missing cells filled"] += pc.sum(pc.equal(both[name], MISSING)).as_py()
        else:
            X[:, position] = _filled(both[name].to_numpy(), len(train), counts)
    return X[: len(train)], X[len(train) :], categories


def _filled(values: Floats, train_rows: int, counts: Counter[str]) -> Floats:
    """Replace missing values by the lower median, which is a value of the column, and infinite ones by the extremes."""
    missing, infinite = np.isnan(values), np.abs(values) > LARGEST
    counts.update({"missing cells filled": int(missing.sum()), "infinite cells filled": int(infinite.sum())})
    known = np.sort(values[:train_rows][~(missing | infinite)[:train_rows]])
    low, median, high = known[[0, (len(known) - 1) // 2, -1]] if len(known) else np.zeros(3)
    return np.select([missing, infinite & (values > 0), infinite], [median, high, low], values) + 0.0


def _notes(
    schema: ColumnSchema, counts: Counter[str], complete: bool, alike: list[tuple[str, str, str]]
) -> Iterator[str]:
    """Yield the sentences about the reading that belong beside any result."""
    if spec := schema.spec:
        if counts["rows read"] < spec.sample_below:
            yield f"A sample of {spec.title}: {counts['rows read']:,} rows, where the whole set has {spec.whole}."
        if foreign := [name for name in schema.kinds if not spec.has(name)]:
            yield f"Used here, though not among the features of {spec.title}: {', '.join(foreign)}."
    if unlabelled := counts["rows without a label"]:
        yield f"Rows left out for having no label in {schema.label!r}: {unlabelled:,}."
    if skipped := counts["lines of text"]:
        yield f"Lines among the rows that were skipped as comments or titles: {skipped:,}."
    if not complete:
        yield "The rows were sampled while reading, so duplicates are counted only among those sampled."
    for name, *_ in alike:
        yield f"In the column {name!r}, values that differ only in case or punctuation count as different categories."


def _look_alikes(categories: dict[str, list[str]]) -> list[tuple[str, str, str]]:
    """Find, per column, two values that differ only in case or punctuation.

    They are not merged, as case can carry meaning: in Zeek's `history` it gives the direction.
    """
    found = []
    for name, values in categories.items():
        first: dict[str, str] = {}
        for value in values:
            if (key := loose(value)) and first.setdefault(key, value) != value:
                found.append((name, first[key], value))
                break
    return found
