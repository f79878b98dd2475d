"""Numbers as people and spreadsheets spell them."""

import math
import re
from collections.abc import Iterable, Sequence

from exai_bench.data.names import tidy

NO_VALUE = {"", "-", "--", "–", "—", "?", "na", "n/a", "nan", "null", "none", "<na>", "\\n"}
SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
INFINITE = re.compile(r"[+-]?(inf|infinity|∞)")
NEGATIVE = re.compile(r"^\((\d[\d.,]*)\)$|^(\d[\d.,]*)-$")  # as in accounts
SPELLINGS = {  # by decimal mark
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other} '’]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?", re.ASCII
    )
    for mark, other in (".,", ",.")
}


def readings(text: str) -> dict[str, float]:
    """The cell's value under each decimal mark that it allows: none for text, and NaN for a missing value."""
    text = tidy(text).lower().replace("−", "-")
    if text in NO_VALUE or text in SPREADSHEET_ERRORS:
        return dict.fromkeys(SPELLINGS, math.nan)
    text = NEGATIVE.sub(r"-\1\2", text)
    if INFINITE.fullmatch(text):
        return dict.fromkeys(SPELLINGS, -math.inf if text[0] == "-" else math.inf)
    return {
        mark: float(re.sub(rf"[^\de+\-{mark}]", "", text).replace(",", "."))
        for mark, pattern in SPELLINGS.items()
        if pattern.fullmatch(text)
    }


def number(text: str, mark: str | None = ".") -> float | None:
    """The cell's value; None for text, and for the likes of 1,234 where the decimal mark is unknown."""
    found = readings(text)
    if mark in found:
        return found[mark]
    values = list(found.values())
    return values[0] if len(set(map(repr, values))) == 1 else None


def decimal_mark(columns: Iterable[Sequence[str]], delimiter: str) -> str | None:
    """The mark that the numeric columns show, or else the one that goes without saying."""
    shown: set[str] = set()
    commas = False
    for column in columns:
        cells = {cell: readings(cell) for cell in set(column)}
        if all(cells.values()):
            shown.update(*(found for found in cells.values() if len(found) == 1))
            commas |= any("," in cell for cell in cells)
    if len(shown) == 1:
        return shown.pop()
    return "." if delimiter == "," or (delimiter != ";" and not commas) else None
