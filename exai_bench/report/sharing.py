"""A report gets passed around, so it names no folder but those in the command that was typed."""

import re
from typing import Any, cast

from exai_bench.study.results import Results

_NAME = r"""[^\s/\\'"]+"""
_WORDS = r"[\w()&+-]+(?: [\w()&+-]+)+"  # such as `Jane Doe`, but not the end of one sentence and the start of the next
FOLDERS = re.compile(rf"(?<![\w/\\.:<>~-])(?:[A-Za-z]:|file://)?[/\\]+(?:(?:{_NAME}|{_WORDS})[/\\]+)+")


def without_folders(results: Results) -> Results:
    """A copy whose messages keep only the last part of each absolute path."""
    shared = _scrubbed(results)
    shared["datasets"] = {name: _scrubbed(data) for name, data in shared["datasets"].items()}
    for section in ("models", "explanations", "cells", "analyses"):
        shared[section] = [_scrubbed(entry) for entry in shared[section]]
    return cast(Results, shared)


def _scrubbed(entry: Any) -> dict[str, Any]:
    copy = dict(entry)
    for field in copy.keys() & {"reason", "fallback"}:
        copy[field] = FOLDERS.sub(".../", copy[field])
    for field in copy.keys() & {"notes", "notices"}:
        copy[field] = [FOLDERS.sub(".../", line) for line in copy[field]]
    return copy
