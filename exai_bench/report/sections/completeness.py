"""Whether moving the top features changes the class."""

from collections.abc import Sequence
from typing import Any

from exai_bench.report.charts import Axis, Lines, Series
from exai_bench.report.document import Block, Figure, Group, Mark, Table, shown
from exai_bench.report.palette import CONTROL
from exai_bench.report.sections import common
from exai_bench.report.view import View, split
from exai_bench.report.wording import meaning, member, span
from exai_bench.study.results import CellResult

INTRO = (
    f"{meaning('completeness')} A row's features are moved through their range one by one, in the order of its "
    "explanation. The score is the share of rows whose class changes within five features, or half of them if fewer."
)
COLUMNS: dict[str, common.Column] = {
    "Complete": common.scored,
    "Control": common.control,
    "Gain": lambda cell: Mark(cell["detail"]["gain"], span(cell["detail"]["gain_interval"])),
    "Within one feature": "within_one",
    "Within two": "within_two",
    "Degenerate": "degenerate",
}


def section(view: View) -> Group:
    return common.per_dataset(view, "Completeness", INTRO, _blocks)


def _blocks(view: View, dataset: str) -> list[Block]:
    if not (cells := view.measured("completeness", dataset)):
        return []
    shown_cells, classes = common.of_first_model(cells), list(cells[0]["detail"]["per_class"])
    per_model = [_remaining(view, model, own) for model, own in split(cells, "model").items()]
    per_class = [_remaining(view, name, shown_cells, of_class=name) for name in classes]
    return [
        common.cell_table(view, cells, f"{dataset}-completeness", f"Completeness on {dataset}", COLUMNS),
        _per_class(view, dataset, cells, classes),
        Figure(f"{dataset}-remaining", f"Rows that keep their class on {dataset}", per_model),
        Figure(
            f"{dataset}-remaining-per-class",
            f"Rows that keep their class on {dataset}, by true class, for {cells[0]['model']}",
            per_class,
        ),
        *(_example(view, cell) for cell in shown_cells),
    ]


def _per_class(view: View, dataset: str, cells: Sequence[CellResult], classes: list[str]) -> Table:
    def share(detail: Any, name: str) -> Mark:
        return Mark(detail["per_class"][name], f"control {shown(detail['control_per_class'][name])}")

    rows = [[*common.names(view, cell), *(share(cell["detail"], name) for name in classes)] for cell in cells]
    title = f"Completeness on {dataset} by true class"
    return Table(f"{dataset}-completeness-per-class", title, ["Model", "Explainer", *classes], rows)


def _remaining(view: View, title: str, cells: Sequence[CellResult], of_class: str | None = None) -> Lines:
    def curve(detail: Any) -> list[float]:
        return detail["remaining"] if of_class is None else detail["remaining_per_class"][of_class]

    steps = cells[0]["detail"]["perturbation"]
    chance = [Series(CONTROL, steps, cells[0]["detail"]["control_remaining"])] * (of_class is None)
    series = [Series(view.explainers[str(c["explainer"])], steps, curve(c["detail"]), markers=False) for c in cells]
    return Lines(title, Axis.from_zero("features moved", steps), Axis("share of rows remaining"), chance + series)


def _example(view: View, cell: CellResult) -> Figure:
    dataset, style = cell["dataset"], view.explainers[str(cell["explainer"])]
    panels = [
        common.top_bars(
            f"{'then ' * (number > 1)}{stage['moved']} moved" if number else "before",
            f"attribution; predicted: {stage['predicted']}",
            style,
            view.features(dataset),
            stage["attributions"],
        )
        for number, stage in enumerate(cell["detail"]["example"])
    ]
    title = f"A row of {dataset} as its top features are moved, for {member(cell)}"
    return Figure(f"{dataset}-worked-example-{style.label}", title, panels)
