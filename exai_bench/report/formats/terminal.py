"""Tables and notes as plain text."""

from collections.abc import Iterable

from exai_bench.report.document import Block, Notes, Table, in_one_line, leaves

WIDTH = 120


def text(blocks: Iterable[Block]) -> str:
    lines: list[str] = []
    for block in leaves(blocks):
        if isinstance(block, Table):
            lines += [*[block.title] * bool(block.title), *_aligned(block), ""]
        elif isinstance(block, Notes):
            lines += [*block.lines, ""]
    return "\n".join("".join(each if each.isprintable() else " " for each in line) for line in lines).strip("\n")


def fits(table: Table) -> bool:
    return max(map(len, _aligned(table))) <= WIDTH


def _aligned(table: Table) -> list[str]:
    rows = [list(map(in_one_line, row)) for row in (table.columns, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [">" if table.is_numeric(column) else "<" for column in range(len(widths))]
    return [
        "  ".join(f"{entry:{side}{width}}" for entry, side, width in zip(row, sides, widths, strict=True)).rstrip()
        for row in rows
    ]
