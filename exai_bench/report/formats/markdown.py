"""Tables and notes as Markdown, short enough for a pull request comment."""

import re
from collections.abc import Iterable

from exai_bench.report.document import Block, Entry, Notes, Table, in_one_line, marked, shortened

MOST_CHARACTERS = 400  # of an entry


def text(title: str, subtitle: str, blocks: Iterable[Block]) -> str:
    parts = [f"## {escaped(title)}", escaped(subtitle)]
    for block in shortened(blocks):
        if isinstance(block, Table):
            parts += [block.title and f"**{escaped(block.title)}**", _table(block), escaped(block.note)]
        elif isinstance(block, Notes):
            parts.append("\n".join(f"{'> ' * block.warning}- {escaped(line)}" for line in block.lines))
    return "\n\n".join(filter(None, parts)) + "\n"


def escaped(plain: str) -> str:
    """An underscore inside a word is no markup, and is left readable."""
    return re.sub(r"[\\`*\[\]<>|$~&#@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(plain.splitlines()))


def _table(table: Table) -> str:
    rule = "|" + "".join("--:|" if table.is_numeric(column) else "---|" for column in range(len(table.columns)))
    return "\n".join([_row(table.columns), rule, *map(_row, table.rows)])


def _row(entries: Iterable[Entry]) -> str:
    return f"| {' | '.join(map(_entry, entries))} |"


def _entry(entry: Entry) -> str:
    line = in_one_line(entry)
    written = escaped(line if len(line) <= MOST_CHARACTERS else f"{line[:MOST_CHARACTERS]}…")
    return f"**{written}**" if marked(entry).tone == "better" else written
