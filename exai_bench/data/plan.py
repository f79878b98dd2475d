"""Which columns are features, of what kind, and why the others are not."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from exai_bench.data import identifiers
from exai_bench.data.known import KNOWN, Layout
from exai_bench.data.labels import Labels
from exai_bench.data.leaks import leak, names_the_class
from exai_bench.data.names import match
from exai_bench.data.source import Source
from exai_bench.data.survey import Seen, Survey, survey
from exai_bench.data.table import Table
from exai_bench.errors import InputError, unknown

Kind = Literal["number", "text", "bool"]


@dataclass
class Plan:
    label: str
    layout: Layout | None
    kinds: dict[str, Kind] = field(default_factory=dict)  # the features, in order
    dropped: dict[str, str] = field(default_factory=dict)
    identifiers: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def make_plan(source: Source, train: Sequence[Table], test: Sequence[Table]) -> Plan:
    plan = Plan(*find_label(source, train[0]))
    layout, tables = plan.layout, [*train, *test]
    names = _all_columns(train)
    keep, drop, exact = (_resolve(asked, names) for asked in (source.keep, source.drop, source.columns or ()))
    asked = {*keep, *exact}
    if plan.label in asked:
        raise InputError(f"The column {plan.label!r} is the label, so it can't be a feature.")
    if both := sorted(asked & set(drop)):
        raise InputError(f"The column {both[0]!r} is asked for as a feature, and is also in drop.")
    if len(set(exact)) < len(exact):
        raise InputError(f"The columns asked for name one column twice: {', '.join(exact)}.")

    wanted = []
    for name in names:
        if name == plan.label:
            continue
        if name in drop:
            plan.dropped[name] = "dropped on request"
        elif name not in asked and (reason := identifiers.by_name(name) or _known_reason(name, train[0])):
            plan.dropped[name] = reason
        elif source.columns is not None and name not in exact:
            plan.dropped[name] = "not among the model's columns"
        else:
            wanted.append(name)
    _require([plan.label, *wanted], tables)

    unknowns = [name for name in wanted if not (layout and layout.has(name))]
    sample = survey(train, unknowns, Labels(plan.label, layout)) if unknowns else None
    for name in exact or wanted:
        if sample and name in sample.columns:
            _judge(plan, name, sample, name in asked, train[0])
        else:
            plan.kinds[name] = "text" if layout and layout.is_text(name) else "number"
    if not plan.kinds:
        reasons = "".join(f" {name}: {reason}." for name, reason in plan.dropped.items())
        raise InputError(f"{train[0].name} has no column left to be a feature.{reasons} Name some in keep.")
    return plan


def find_label(source: Source, table: Table) -> tuple[str, Layout | None]:
    """The label column, and the known layout that gave it if the source names none."""
    if source.label is not None:
        if label := match(source.label, table.columns):
            return label, None
        raise InputError(f"{table.name}: {unknown('label column', source.label, table.columns)}")
    for layout in [source.layout] if source.layout else KNOWN.values():
        if (label := layout.label_column(table.columns)) and layout.fits(table.columns):
            return label, layout
    what = f"the layout of {source.layout.title}" if source.layout else "a known layout"
    raise InputError(f"{table.name} is not in {what}, so name its label column: one of {', '.join(table.columns)}.")


def _known_reason(name: str, table: Table) -> str | None:
    """What a known set says against a column holds also when its files are read with a label of one's own."""
    reasons = ((layout.reason_against(name), layout) for layout in KNOWN.values())
    return next((reason for reason, layout in reasons if reason and layout.fits(table.columns)), None)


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


def _judge(plan: Plan, name: str, sample: Survey, asked: bool, table: Table) -> None:
    """Add a surveyed column to the plan, as a feature or with the reason against it."""
    seen = sample.columns[name]
    identifier = identifiers.by_name(name) or identifiers.by_values(name, seen, sample.rows_read)
    giveaway = _known_reason(name, table) or leak(name, plan.label, sample)
    if not asked and (reason := identifier or giveaway or _useless(name, sample)):
        plan.dropped[name] = reason
        return
    if identifier:
        plan.identifiers.append(name)
    elif giveaway:
        plan.notes.append(f"The column {name!r} is a feature on request ({giveaway}).")
    elif names_the_class(name, sample):
        plan.notes.append(f"Each value of the column {name!r} belongs to one class. Drop it if it is no real feature.")
    plan.kinds[name] = _kind(seen, asked, str(table.dtypes.get(name)))


def _useless(name: str, sample: Survey) -> str | None:
    seen = sample.columns[name]
    if not seen.filled:
        return "empty"
    stem, _, copy = name.rpartition(".")
    if copy.isdigit() and (first := sample.columns.get(stem)):
        same = np.array_equal(seen.codes, first.codes) and np.array_equal(seen.numbers, first.numbers, equal_nan=True)
        return f"a copy of {stem}" if same and seen.words == first.words else None
    return None


def _kind(seen: Seen, asked: bool, dtype: str) -> Kind:
    """Quantities with stray words count as numbers, so that reading them stops at the word, unless asked for."""
    if dtype == "category" or (asked and dtype.startswith(("object", "str"))):
        return "text"
    if seen.boolean:
        return "bool"
    return "text" if seen.words and (asked or not (seen.mostly_numbers or seen.measures)) else "number"
