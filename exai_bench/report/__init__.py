"""Results file -> figures, HTML, tables."""

from pathlib import Path

from exai_bench.study.results import Results, all_cells, label


def closing_table(results: Results) -> str:
    return "\n".join(f"{label(cell)} {cell['score']} {cell['verdict']}" for cell in all_cells(results))


def write(results: Results, folder: Path) -> Path:
    return folder / "results.json"
