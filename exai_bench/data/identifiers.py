"""Columns that name a row, host or moment. A model that learns them learns the capture, not the attack."""

import re

import numpy as np

from exai_bench.data.names import loose
from exai_bench.data.survey import Seen

SIDE = "(src|source|dst|dest|destination|orig|resp|client|server|remote|local|external)"
NAMES = {  # matched against the whole name, reduced to its letters and digits
    "a row number": r"unnamed\d+|id|index|idx|no|seq|row(id|no|num|number)?|indexlevel\d+",
    "a flow id": r"(flow|session|conn|connection|record|event|pkseq)id|g?u?uid",
    "an address": rf"(ipv?[46]?|eth)?{SIDE}(ip(v[46])?|mac|addr|address)(addr|address)?|ip(src|dst|addr|address)?"
    r"|[sd]addr|id(orig|resp)h",
    "a source port": r"(l4|tcp|udp)?(src|source|orig|client)(port|pt)|sport|idorigp",
    "a timestamp": r"\w*timestamp|date|datetime|[sl]time|(first|last)(switched|seen)|(start|end)(time|date)"
    r"|flow(start|end)(sec|(milli|micro)?seconds)",
    "a running counter": r"total(flows|pkts|bytes)exp",
    "a list of values": r"\w+secondbytes",
}
VALUES = {  # matched against whole cells
    "an address": r"\d{1,3}(\.\d{1,3}){3}([:/]\d+)?|([\da-f]{2}[:-]){5}[\da-f]{2}|(?=.*(::|(:.*){7}))[\da-f:.]+",
    "a flow id": r".*\d{1,3}(\.\d{1,3}){3}.+\d{1,3}(\.\d{1,3}){3}.*",
    "a timestamp": r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[a-z]{3})[-/. ]\d{2,4}|[a-z]{3} \d\d?,? \d{4})"
    r"([ t,].*)?|\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?",
    "a list of values": r"[\[({].*[\])}]|[\d.]*(,[\d.]*){2,}",
}
# 1998 to 2039: as seconds, milli-, micro- and nanoseconds since 1970, and as a spreadsheet's days
EPOCHS = [*((9e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)), (36_000, 51_000)]
ENOUGH = 30  # rows, before distinct values mean anything


def by_name(column: str) -> str | None:
    return next((reason for reason, pattern in NAMES.items() if re.fullmatch(pattern, loose(column))), None)


def by_values(column: str, seen: Seen, rows_read: int) -> str | None:
    distinct = seen.distinct / max(seen.filled, ENOUGH)
    if distinct > 0.5 and re.search(r"(?i:[\W_]id)$|[a-z]I[dD]$", column):
        return "an id"
    if seen.words:
        if seen.mostly_numbers:
            return None
        words = seen.words[:: max(1, len(seen.words) // 200)]
        for reason, pattern in VALUES.items():
            if np.mean([bool(re.fullmatch(pattern, word[:200].strip().lower())) for word in words]) >= 0.8:
                return reason
        return "text that differs in nearly every row" if distinct > 0.9 and not seen.measures else None
    values = seen.numbers[np.isfinite(seen.numbers)]
    if len(values) < ENOUGH:
        return None
    low, high = values.min(), values.max()
    timely = re.search(r"time|date|epoch|(^|[\W_])(ts|at|start|end|first|last)($|[\W_])", column, re.IGNORECASE)
    if timely and any(first < low < high < last for first, last in EPOCHS):
        return "a timestamp"
    if distinct == 1 and (values == np.rint(values)).all() and high - low < 1.1 * rows_read:
        return "a row number"
    return None
