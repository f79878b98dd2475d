"""Sentences about the reading that belong beside any result."""

from collections import Counter
from collections.abc import Iterator

from exai_bench.data.names import loose
from exai_bench.data.plan import Plan


def reading_notes(plan: Plan, counts: Counter[str], complete: bool, categories: dict[str, list[str]]) -> Iterator[str]:
    if layout := plan.layout:
        if counts["rows read"] < layout.sample_below:
            yield f"A sample of {layout.title}: {counts['rows read']:,} rows, where the whole set has {layout.whole}."
        if foreign := [name for name in plan.kinds if not layout.has(name)]:
            yield f"Used here, though not among the features of {layout.title}: {', '.join(foreign)}."
    if unlabelled := counts["rows without a label"]:
        yield f"Rows left out for having no label in {plan.label!r}: {unlabelled:,}."
    if skipped := counts["lines of text"]:
        yield f"Lines among the rows that were skipped as comments or titles: {skipped:,}."
    if not complete:
        yield "The rows were sampled while reading, so duplicates are counted only among those sampled."
    # Such values are not merged, as case can carry meaning: in Zeek's `history` it gives the direction.
    for name, values in categories.items():
        first: dict[str, str] = {}
        for value in values:
            if (key := loose(value)) and first.setdefault(key, value) != value and name not in plan.identifiers:
                yield f"In the column {name!r}, {first[key]!r} and {value!r} count as different categories."
                break
