"""How few features carry an explanation."""

from exai_bench.report.charts import Axis
from exai_bench.report.document import Block, Figure, Group
from exai_bench.report.sections.common import Column, cell_table, control, curves_per_explainer, per_dataset, scored
from exai_bench.report.view import View
from exai_bench.report.wording import meaning

INTRO = (
    f"{meaning('sparsity')} The score is the area under the share of features whose scaled importance is below a "
    "threshold. The mass around zero and the Gini index are means over single rows."
)
COLUMNS: dict[str, Column] = {
    "Area": scored,
    "Control": control,
    "Mass around zero": "mass_around_zero",
    "Control's mass": "control_mass_around_zero",
    "Gini": "gini",
    "Control's Gini": "control_gini",
}


def section(view: View) -> Group:
    return per_dataset(view, "Sparsity", INTRO, _blocks)


def _blocks(view: View, dataset: str) -> list[Block]:
    cells = view.measured("sparsity", dataset)
    panels = curves_per_explainer(
        view,
        cells,
        Axis("threshold"),
        Axis("share of features below"),
        lambda detail: (detail["thresholds"], detail["curve"]),
        lambda detail: (detail["thresholds"], detail["control_curve"]),
    )
    return [
        Figure(f"{dataset}-sparsity-curves", f"Sparsity curves on {dataset}", panels),
        cell_table(view, cells, f"{dataset}-sparsity", f"Sparsity on {dataset}", COLUMNS),
    ]
