"""Time against rows."""

from functools import partial

from exai_bench.report.charts import Axis
from exai_bench.report.document import Block, Entry, Figure, Group, Mark
from exai_bench.report.sections.common import Column, cell_table, curves_per_explainer, per_dataset, scored
from exai_bench.report.view import View
from exai_bench.report.wording import counted, meaning
from exai_bench.study.results import CellResult

INTRO = (
    f"{meaning('efficiency')} It times the installed library as a user calls it, on one thread, never an accelerated "
    "path or a cache. Two explainers are compared at the largest row count that both timed."
)


def section(view: View) -> Group:
    return per_dataset(view, "Efficiency", INTRO, _blocks)


def _blocks(view: View, dataset: str) -> list[Block]:
    cells, counts = view.measured("efficiency", dataset), view.results["settings"]["timed_counts"]
    panels = curves_per_explainer(
        view,
        cells,
        Axis.of_decades("rows explained", counts),
        Axis.of_decades("seconds", (each["seconds"] for cell in cells for each in cell["detail"]["timings"])),
        lambda detail: ([each["rows"] for each in detail["timings"]], [each["seconds"] for each in detail["timings"]]),
    )
    columns: dict[str, Column] = {
        "Seconds per row": scored,
        "Set-up seconds": "setup_seconds",
        **{f"Seconds for {counted(rows, 'row')}": partial(_seconds, rows) for rows in counts},
        "Peak MB": lambda cell: round(cell["detail"]["peak_bytes"] / 1e6),
        "Rows sent per row": lambda cell: round(cell["detail"]["timings"][-1]["rows_sent"]),
    }
    note = (
        "Seconds per row leave out the set-up, at the largest count timed. A count over the budget is not timed. "
        "The peak may miss a few megabytes of native code's, such as torch's."
    )
    return [
        Figure(f"{dataset}-time", f"Time against rows on {dataset}, set-up included", panels),
        cell_table(view, cells, f"{dataset}-efficiency", f"Efficiency on {dataset}", columns, note),
    ]


def _seconds(rows: int, cell: CellResult) -> Entry:
    return next(
        (each["seconds"] for each in cell["detail"]["timings"] if each["rows"] == rows), Mark(None, "not timed")
    )
