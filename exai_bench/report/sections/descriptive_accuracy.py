"""Accuracy as the top features are removed."""

from collections.abc import Sequence

from exai_bench.report.charts import Axis
from exai_bench.report.document import Block, Figure, Group, Mark
from exai_bench.report.sections.common import Column, cell_table, control, curves_per_explainer, per_dataset, scored
from exai_bench.report.view import View
from exai_bench.report.wording import meaning, span
from exai_bench.study.results import CellResult

INTRO = (
    f"{meaning('descriptive_accuracy')} The score is the area under the curve of a model that is retrained without "
    "them, as in the paper. Flow features are redundant, so masking them in the same model tells rankings apart "
    "better; it is also the score of a model that can't be retrained."
)
COLUMNS: dict[str, Column] = {
    "Area": scored,
    "Basis": "basis",
    "Control": control,
    "Masked": lambda cell: Mark(cell["detail"]["masked"]["area"], span(cell["detail"]["masked"]["interval"])),
    "Masked control": lambda cell: cell["detail"]["masked"]["control_area"],
    "Its 5th percentile": "random_limit",
    "Masked per row": lambda cell: cell["detail"]["per_row"]["area"],
    "Per-row control": lambda cell: cell["detail"]["per_row"]["control_area"],
}


def section(view: View) -> Group:
    return per_dataset(view, "Descriptive accuracy", INTRO, _blocks)


def _blocks(view: View, dataset: str) -> list[Block]:
    cells = view.measured("descriptive_accuracy", dataset)
    return [
        *(_curves(view, dataset, [c for c in cells if c["detail"][basis]], basis) for basis in ("retrained", "masked")),
        cell_table(view, cells, f"{dataset}-descriptive-accuracy", f"Descriptive accuracy on {dataset}", COLUMNS),
    ]


def _curves(view: View, dataset: str, cells: Sequence[CellResult], basis: str) -> Figure:
    panels = curves_per_explainer(
        view,
        cells,
        Axis.from_zero("top features removed", (k for cell in cells for k in cell["detail"]["removed"])),
        Axis("accuracy"),
        lambda detail: (detail["removed"], detail[basis]["accuracy"]),
        lambda detail: (detail["removed"], detail[basis]["control_accuracy"]),
    )
    note = "The control is the mean over the models. Curves meet where only constant columns are left."
    return Figure(f"{dataset}-accuracy-{basis}", f"Accuracy on {dataset}, {basis}", panels, note)
