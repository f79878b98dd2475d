"""Results file -> figures, HTML, tables."""

import re
from collections.abc import Iterator
from pathlib import Path

from exai_bench.errors import InputError
from exai_bench.metrics import METRICS
from exai_bench.report import caveats, contents
from exai_bench.report.comparison import Comparison
from exai_bench.report.document import Figure, Notes, Table, leaves, shortened
from exai_bench.report.formats import html, latex, markdown, spreadsheet, terminal
from exai_bench.report.sections import overview
from exai_bench.report.view import View
from exai_bench.report.wording import verdict_counts
from exai_bench.study.files import write_whole
from exai_bench.study.results import CellResult, Results, all_cells

COLUMNS = ("metric", "dataset", "model", "explainer", "score", "low", "high", "control", "spread", "better", "basis",
           "verdict", "reason")  # fmt: skip


def closing_table(results: Results) -> str:
    """What a run prints last."""
    view = _view(results)
    table = overview.medians(view)
    if not terminal.fits(table):
        table = overview.medians(view, brief=True)
    lines = [f"Cells: {verdict_counts(view.cells)}.", *caveats.warnings(view), *caveats.notes(view)]
    return terminal.text([table, Notes(lines)])


def write(results: Results, folder: Path) -> Path:
    """Write results.csv, summary.md and report.html, and give the path of the last."""
    view = _view(results)
    _save(folder / "results.csv", spreadsheet.of_rows(COLUMNS, (row.values() for row in _rows(view))))
    report = contents.report(view)
    _save(folder / "summary.md", markdown.text(report.title, report.subtitle, overview.summary(view)))
    return _save(folder / "report.html", html.page(report))


def to_rows(results: Results) -> list[dict[str, object]]:
    """One per cell, the six metrics' first and then the analyses'."""
    return _rows(_view(results))


def summary_html(results: Results) -> str:
    """A fragment for a notebook."""
    view = _view(results)
    scorecards = (overview.scorecard(view, dataset) for dataset in view.datasets)
    return html.fragment([Notes([overview.subtitle(view)]), *overview.summary(view), *scorecards])


def export(results: Results, folder: Path) -> None:
    """Write each figure as PDF and PNG, and each table as CSV and LaTeX."""
    report, taken = contents.report(_view(results)), set[str]()
    for block in leaves([*report.opening, *report.sections]):
        if isinstance(block, Table | Figure):
            stem = re.sub(r"[^\w-]+", "_", block.name).lower()
            while stem in taken:
                stem += "_"
            taken.add(stem)
            for suffix, content in _files(block):
                write_whole(folder / f"{stem}.{suffix}", content)


def compare(old: Results, new: Results, folder: Path, *, gate_seconds: bool = False) -> tuple[str, bool]:
    """Write comparison.html and comparison.md; give the text for a terminal, and whether anything drifted."""
    comparison = Comparison(old, new, gate_seconds=gate_seconds)
    document = comparison.document()
    _save(folder / "comparison.html", html.page(document))
    _save(folder / "comparison.md", markdown.text(document.title, document.subtitle, comparison.summary()))
    closing = Notes([f"{document.title}. {document.subtitle}"])
    return terminal.text([*shortened(document.opening), closing]), comparison.drifted


def _view(results: Results) -> View:
    if "created" not in results:
        raise InputError("This is a baseline, which keeps too little for a report. Name a run's results.json instead.")
    return View(results)


def _rows(view: View) -> list[dict[str, object]]:
    return [_row(cell) for cell in all_cells(view.results)]


def _row(cell: CellResult) -> dict[str, object]:
    low, high = cell["interval"] or (None, None)
    derived = {"low": low, "high": high, "better": METRICS[cell["metric"]].better, "basis": cell["detail"].get("basis")}
    return {name: derived.get(name, cell.get(name)) for name in COLUMNS}


def _files(block: Table | Figure) -> Iterator[tuple[str, bytes]]:
    if isinstance(block, Table):
        yield "csv", spreadsheet.of_table(block).encode()
        yield "tex", latex.tabular(block).encode()
    else:
        from exai_bench.report.formats import plots

        yield from plots.files(block)


def _save(path: Path, text: str) -> Path:
    write_whole(path, text.encode(errors="replace"))
    return path
