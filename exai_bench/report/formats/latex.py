"""A table as a LaTeX `tabular` that needs no package."""

from collections.abc import Iterable

from exai_bench.report.document import Entry, Table, in_one_line

ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[*"}  # which would be an option of the row before
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
    }
)
PROSE = 40  # characters, from which a column wraps


def tabular(table: Table) -> str:
    most = PROSE // 2 if table.wide else PROSE
    wraps = [max(len(in_one_line(entry)) for entry in column) > most for column in zip(*table.rows, strict=True)]
    wrapped = f"p{{{0.7 / max(2, sum(wraps)):.2f}\\linewidth}}"
    columns = "".join(
        wrapped if each else "r" if table.is_numeric(column) else "l" for column, each in enumerate(wraps)
    )
    comments = [f"% {' '.join(line.split())}" for line in (table.title, table.note) if line]
    body = [r"\hline", _row(table.columns), r"\hline", *map(_row, table.rows), r"\hline"]
    return "\n".join([*comments, rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}", ""])


def escaped(plain: str) -> str:
    return plain.translate(ESCAPES).replace("--", "-{}-{}")


def _row(entries: Iterable[Entry]) -> str:
    return " & ".join(escaped(in_one_line(entry)) for entry in entries) + r" \\"
