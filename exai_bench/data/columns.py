"""Deciding which columns are features and of what kind, with the reason against each of the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from exai_bench.data.exclusions import (
    ColumnProfile,
    TableProfile,
    identifier_by_name,
    identifier_by_values,
    leak,
    names_the_class,
    profile_table,
)
from exai_bench.data.known import KNOWN, DatasetSpec
from exai_bench.data.names import match
from exai_bench.data.rows import Labels
from exai_bench.data.source import Source
from exai_bench.data.tables import Table
from exai_bench.errors import InputError, unknown

Kind = Literal["number", "text", "bool"]


@dataclass
class ColumnSchema:
    label: str
    spec: DatasetSpec | None
    kinds: dict[str, Kind] = field(default_factory=dict)  # the features, in order
    features: dict[str, str] = field(default_factory=dict)  # each column's name as a feature
    dropped: dict[str, str] = field(default_factory=dict)
    identifiers: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def choose_columns(source: Source, train: Sequence[Table], test: Sequence[Table]) -> ColumnSchema:
    schema = ColumnSchema(*source.find_label(train[0]))
    spec, tables = schema.spec, [*train, *test]
    names = _all_columns(train)
    keep, drop, exact = (_resolve(asked, names) for asked in (source.keep, source.drop, source.columns or ()))
    asked = {*keep, *exact}
    if schema.label in asked:
        raise InputError(f"The column {schema.label!r} is the label, so it can't be a feature.")
    if both := sorted(asked & set(drop)):
        raise InputError(f"The column {both[0]!r} is asked for as a feature, and is also in drop.")
    if len(set(exact)) < len(exact):
        raise InputError(f"The columns asked for name one column twice: {', '.join(exact)}.")

    wanted = []
    for name in names:
        if name == schema.label:
            continue
        if name in drop:
            schema.dropped[name] = "dropped on request"
        elif name not in asked and (reason := identifier_by_name(name) or _known_reason(name, train[0])):
            schema.dropped[name] = reason
        elif source.columns is not None and name not in exact:
            schema.dropped[name] = "not among the model's columns"
        else:
            wanted.append(name)
    _require([schema.label, *wanted], tables)

    unknowns = [name for name in wanted if not (spec and spec.has(name))]
    sample = profile_table(train, unknowns, Labels(schema.label, spec)) if unknowns else None
    for name in exact or wanted:
        if sample and name in sample.columns:
            _judge(schema, name, sample, name in asked, train[0])
        else:
            schema.kinds[name] = "text" if spec and spec.is_text(name) else "number"
    if not schema.kinds:
        reasons = "".join(f" {name}: {reason}." for name, reason in schema.dropped.items())
        raise InputError(f"{train[0].name} has no column left to be a feature.{reasons} Name some in keep.")
    schema.features = dict(zip(schema.kinds, source.columns or schema.kinds, strict=True))  # a model's spelling is kept
    if sorted(source.order) == sorted(schema.features.values()):
        schema.features = dict(sorted(schema.features.items(), key=lambda item: source.order.index(item[1])))
        schema.kinds = {name: schema.kinds[name] for name in schema.features}
    return schema


def _known_reason(name: str, table: Table) -> str | None:
    """Return what a published set says against a column. It also holds if the user names the label."""
    reasons = ((spec.reason_against(name), spec) for spec in KNOWN.values())
    return next((reason for reason, spec in reasons if reason and spec.fits(table.columns)), None)


def _all_columns(tables: Sequence[Table]) -> list[str]:
    names = list(tables[0].columns)
    for table in tables[1:]:
        names += [name for name in table.columns if not match(name, names)]
    return names


def _resolve(asked: Sequence[str], names: Sequence[str]) -> list[str]:
    for name in asked:
        if not match(name, names):
            raise unknown("column", name, names)
    return [match(name, names) or name for name in asked]


def _require(columns: Sequence[str], tables: Sequence[Table]) -> None:
    for name in columns:
        if lacking := [table for table in tables if not match(name, table.columns)]:
            other = next(table for table in tables if table not in lacking)
            raise InputError(
                f"{lacking[0].name} has no column {name!r}, which {other.name} has. Filling it in would give the "
                "label away: use files with the same columns, or leave the column out with drop."
            )


def _judge(schema: ColumnSchema, name: str, sample: TableProfile, asked: bool, table: Table) -> None:
    """Add a profiled column to the schema, as a feature or with the reason against it."""
    seen = sample.columns[name]
    identifier = identifier_by_name(name) or identifier_by_values(name, seen, sample.rows_read)
    giveaway = _known_reason(name, table) or leak(name, schema.label, sample)
    if not asked and (reason := identifier or giveaway or _useless(name, sample)):
        schema.dropped[name] = reason
        return
    if identifier:
        schema.identifiers.append(name)
    elif giveaway:
        schema.notes.append(f"The column {name!r} is a feature on request ({giveaway}).")
    elif names_the_class(name, sample):
        schema.notes.append(
            f"Each value of the column {name!r} belongs to one class. Drop it if it is no real feature."
        )
    schema.kinds[name] = _kind(seen, asked, str(table.dtypes.get(name)))


def _useless(name: str, sample: TableProfile) -> str | None:
    seen = sample.columns[name]
    if not seen.filled:
        return "empty"
    stem, _, copy = name.rpartition(".")
    if copy.isdigit() and (first := sample.columns.get(stem)):
        same = np.array_equal(seen.codes, first.codes) and np.array_equal(seen.numbers, first.numbers, equal_nan=True)
        return f"a copy of {stem}" if same and seen.words == first.words else None
    return None


def _kind(seen: ColumnProfile, asked: bool, dtype: str) -> Kind:
    """Choose a column's kind. Quantities with stray words are numbers, so that reading stops and names the word."""
    if dtype == "category" or (asked and dtype.startswith(("object", "str"))):
        return "text"
    if seen.boolean:
        return "bool"
    return "text" if seen.words and (asked or not (seen.mostly_numbers or seen.measures)) else "number"
