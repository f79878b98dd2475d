"""How well the models classify."""

from exai_bench.report.charts import Heatmap
from exai_bench.report.document import Block, Figure, Group
from exai_bench.report.sections.common import Column, cell_table, control, per_dataset, scored
from exai_bench.report.view import View

COLUMNS: dict[str, Column] = {
    "Balanced accuracy": scored,
    "Chance": control,
    "Accuracy": "accuracy",
    "Precision": "precision",
    "Recall": "recall",
    "F1": "f1",
    "MCC": "mcc",
}


def section(view: View) -> Group:
    return per_dataset(view, "Classifiers", "Explanations of a model that learned nothing say nothing.", _blocks)


def _blocks(view: View, dataset: str) -> list[Block]:
    cells, classes = view.measured("classifier", dataset), view.results["datasets"][dataset]["classes"]
    confusions = [
        Heatmap(str(cell["model"]), classes, classes, [_percentages(row) for row in cell["detail"]["confusion"]], 100)
        for cell in cells
    ]
    note = "Precision, recall and F1 are means over the classes."
    return [
        cell_table(view, cells, f"{dataset}-classifiers", f"Scores on the test rows of {dataset}", COLUMNS, note),
        Figure(f"{dataset}-confusion", f"Predictions on {dataset}, in percent of each true class (rows)", confusions),
    ]


def _percentages(counts: list[int]) -> list[int]:
    return [round(100 * count / (sum(counts) or 1)) for count in counts]
