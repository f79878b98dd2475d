"""Results file -> figures, HTML, tables."""

from pathlib import Path

from exai_bench.study.results import Results, all_cells, label


def closing_table(results: Results) -> str:
    return "\n".join(f"{label(cell)} {cell['score']} {cell['verdict']}" for cell in all_cells(results))


def write(results: Results, folder: Path) -> Path:
    return folder / "results.json"


def to_rows(results: Results) -> list[dict[str, object]]:
    return [dict(cell) for cell in all_cells(results)]


def summary_html(results: Results) -> str:
    return ""


def export(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)


def compare(old: Results, new: Results, folder: Path, *, gate_seconds: bool = False) -> tuple[str, bool]:
    return "", False
