"""Matching names that people spell in different ways."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

DASH = re.compile(" (-|–|—|\x96|\ufffd|ï¿½|â€“) ")  # with what wrong decodings make of it


def plain(name: str) -> str:
    """Only the ASCII letters and digits, in lower case: what is left of a name after any wrong decoding."""
    return re.sub(r"[^a-zA-Z0-9]", "", name).lower()


def loose(name: str) -> str:
    """Only the letters and digits, of any script, without case."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).casefold()


def tidy(text: str) -> str:
    """Without invisible characters, with composed accents, and with single spaces between words."""
    return " ".join(unicodedata.normalize("NFC", re.sub("[\ufeff\u200b]", "", text)).split())


def label_key(label: str) -> str:
    """Equal for spellings of one label."""
    return DASH.sub(" ", tidy(label)).casefold()


def column_names(header: Iterable[object]) -> list[str]:
    """Tidy and distinct names. Blank and repeated ones are named as pandas names them."""
    names: list[str] = []
    seen: Counter[str] = Counter()
    for position, cell in enumerate(header):
        name = stem = tidy(str(cell)) or f"Unnamed: {position}"
        while seen[name]:
            name = f"{stem}.{seen[stem]}"
            seen[stem] += bool(seen[name])
        seen[name] += 1
        names.append(name)
    return names


def match(wanted: str, names: Sequence[str]) -> str | None:
    """The name that is `wanted`, or else the only one that differs just in case, spaces and punctuation."""
    if tidy(wanted) in names:
        return tidy(wanted)
    close = [name for name in names if loose(name) == loose(wanted)]
    return close[0] if len(close) == 1 else None
