"""Turn a results file into pages, tables and figures. `view` reads it, sections fill a `document`, formats draw it."""

import re
from collections.abc import Iterator
from pathlib import Path

from exai_bench.errors import InputError
from exai_bench.files import write_whole
from exai_bench.metrics import METRICS
from exai_bench.report import analyses, html, metrics, overview, paper, text
from exai_bench.report.comparison import Comparison
from exai_bench.report.document import Document, Figure, Notes, Table, leaves, shortened
from exai_bench.report.sections import Section
from exai_bench.report.view import View, verdict_counts
from exai_bench.study.results import CellResult, Results, all_cells

COLUMNS = ("metric", "dataset", "model", "explainer", "score", "low", "high", "control", "spread", "better", "basis",
           "verdict", "reason")  # fmt: skip
LONGEST_STEM = 60  # characters of up to four bytes, where file systems allow 255 bytes


def closing_table(results: Results) -> str:
    """Return the text that a run prints last."""
    view = _view(results)
    warnings = Notes(overview.warnings(view))
    closing = Notes([f"Cells: {verdict_counts(view.cells)}.", *overview.notes(view)])
    return text.terminal([warnings, *overview.score_tables(view), closing])


def write(results: Results, folder: Path) -> Path:
    """Write results.csv, summary.md and report.html, and return the path of the last."""
    view = _view(results)
    _save(folder / "results.csv", text.csv_of_rows(COLUMNS, (row.values() for row in _rows(view))))
    report = _document(view)
    _save(folder / "summary.md", text.markdown(report.title, report.subtitle, overview.summary(view)))
    return _save(folder / "report.html", html.page(report))


def to_rows(results: Results) -> list[dict[str, object]]:
    """Return a row for each cell, with the columns of results.csv."""
    return _rows(_view(results))


def summary_html(results: Results) -> str:
    """Return the first screen as HTML for a notebook."""
    view = _view(results)
    scorecards = (overview.scorecard(view, dataset) for dataset in view.datasets)
    return html.fragment([Notes([overview.subtitle(view)]), *overview.summary(view), *scorecards])


def export(results: Results, folder: Path) -> None:
    """Write each figure as PDF and PNG, and each table as CSV and LaTeX."""
    report, taken = _document(_view(results)), set[str]()
    for block in leaves([*report.opening, *report.sections]):
        if isinstance(block, Table | Figure):
            stem = re.sub(r"[^\w-]+", "_", block.name).lower()[:LONGEST_STEM]
            while stem in taken:
                stem += "_"
            taken.add(stem)
            for suffix, content in _files(block):
                write_whole(folder / f"{stem}.{suffix}", content)


def compare(old: Results, new: Results, folder: Path, *, gate_seconds: bool = False) -> tuple[str, bool]:
    """Write comparison.html and comparison.md, and return the text for a terminal, and whether anything drifted."""
    comparison = Comparison(old, new, gate_seconds=gate_seconds)
    document = comparison.document()
    _save(folder / "comparison.html", html.page(document))
    _save(folder / "comparison.md", text.markdown(document.title, document.subtitle, comparison.summary()))
    closing = Notes([f"{document.title}. {document.subtitle}"])
    return text.terminal([*shortened(document.opening), closing]), comparison.drifted


def _document(view: View) -> Document:
    sections = [overview.scorecards, *metrics.SECTIONS, *analyses.SECTIONS]
    covered = {metric for section in sections for metric in section.metrics}
    sections += [Section.generic(metric) for metric in METRICS if metric not in covered]
    groups = [*(section.group(view) for section in sections), paper.section(view), analyses.provenance(view)]
    return Document("Which explainer can I trust here?", overview.subtitle(view), overview.opening(view), groups)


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
        yield "csv", text.csv_of_table(block).encode()
        yield "tex", text.latex(block).encode()
    else:
        from exai_bench.report import plots

        yield from plots.files(block)


def _save(path: Path, content: str) -> Path:
    write_whole(path, content.encode(errors="replace"))
    return path
