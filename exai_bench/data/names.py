"""Matching names that people spell in different ways."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

DASH = re.compile(" (-|–|—|\x96|\\\\x96|\ufffd|ï¿½|â€“) ")  # with what wrong decodings make of it
NORMAL_NAMES = [  # matched against a class's letters and digits; an earlier pattern wins
    r"(normal|benign)(flows?|traffic)?|正常|정상|норма",
    r"legit(imate)?|(no|non|not)(attack|malicious|anomaly)|none|clean|good",
    r"background(flows?|traffic)?",
    r"0+|false|no",
]


def plain(name: str) -> str:
    """Keep only the ASCII letters and digits, in lower case. These survive any wrong decoding."""
    return re.sub(r"[^a-zA-Z0-9]", "", name).lower()


def loose(name: str) -> str:
    """Keep only the letters and digits, of any script, and fold their case."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).casefold()


def tidy(text: str) -> str:
    """Remove invisible characters, compose accents, and leave single spaces between words."""
    return " ".join(unicodedata.normalize("NFC", re.sub("[\ufeff\u200b]", "", text)).split())


def label_key(label: str) -> str:
    """Return a key that is equal for all spellings of one label."""
    return DASH.sub(" ", tidy(label)).casefold()


def column_names(header: Iterable[object]) -> list[str]:
    """Make the names tidy and distinct. Blank and repeated ones are named as pandas names them."""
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
    """Find the name that is `wanted`, or else the only one that differs just in case, spaces and punctuation."""
    if tidy(wanted) in names:
        return tidy(wanted)
    close = [name for name in names if loose(name) == loose(wanted)]
    return close[0] if len(close) == 1 else None


def normal_class(classes: Sequence[str]) -> int | None:
    """Return the index of the class whose name says that it is normal traffic, if there is one."""
    for pattern in NORMAL_NAMES:
        for index, name in enumerate(classes):
            if re.fullmatch(pattern, loose(str(name))):
                return index
    return None
