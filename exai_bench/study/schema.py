"""Checking a table of settings, with messages that name the key."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from exai_bench.errors import InputError, unknown


class Kind(NamedTuple):
    text: str
    holds: Callable[[Any], object]


def all_are(kind: Kind, values: object) -> bool:
    return isinstance(values, list) and all(map(kind.holds, values))


def at_least(low: int) -> Kind:
    return Kind(f"a whole number from {low}", lambda value: type(value) is int and value >= low)


TABLE = Kind("a table", lambda value: isinstance(value, dict))
FLAG = Kind("true or false", lambda value: isinstance(value, bool))
INTEGER = Kind("a whole number", lambda value: type(value) is int)
COUNT = at_least(1)
NUMBER = Kind("a number", lambda value: isinstance(value, int | float) and not (FLAG.holds(value) or math.isnan(value)))
TEXT = Kind("a text in quotes", lambda value: isinstance(value, str) and value)
TEXTS = Kind("a list of texts", lambda value: all_are(TEXT, value))
NAMES = Kind("a name or a list of names", lambda value: TEXT.holds(value) or TEXTS.holds(value))
LABELS = Kind(
    "a list of labels", lambda value: all_are(Kind("", lambda each: isinstance(each, str | int | float)), value)
)
TARGET = Kind(
    'of the form "package.module:name"', lambda value: TEXT.holds(value) and re.fullmatch(r"[\w.]+:[\w.]+", value)
)


def check(where: str, table: Mapping[str, Any], kinds: Mapping[str, Kind]) -> Mapping[str, Any]:
    for key, value in table.items():
        if key not in kinds:
            raise InputError(f"[{where}]: {unknown('key', key, kinds)}") if where else unknown("table", key, kinds)
        if not kinds[key].holds(value):
            raise InputError(f"{f'{where}.{key}'.lstrip('.')} must be {kinds[key].text}, not {value!r}.")
    return table
