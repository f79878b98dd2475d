"""Shapes that several sections share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from exai_bench.report.charts import Axis, Bars, Lines, Series
from exai_bench.report.document import Block, Entry, Group, Mark, Table
from exai_bench.report.palette import CONTROL, Style
from exai_bench.report.view import View, split, top_features
from exai_bench.report.wording import span
from exai_bench.study.results import CellResult

BARS = 10
Column = str | Callable[[Any], Entry]  # a field of the cell's detail, or a function of the cell
Points = tuple[Sequence[float], Sequence[float]]


def per_dataset(view: View, title: str, intro: str, blocks: Callable[[View, str], Sequence[Block]]) -> Group:
    """Only the first data set that has anything to show is unfolded."""
    filled = [(dataset, found) for dataset in view.datasets if any(found := blocks(view, dataset))]
    return Group(title, [Group(name, found, folded=place > 0) for place, (name, found) in enumerate(filled)], intro)


def names(view: View, entry: Mapping[str, Any]) -> list[Entry]:
    """The entry's model and explainer, each with its colour."""
    known = ((entry["model"], view.models), (entry["explainer"], view.explainers))
    return [Mark(name, colour=styles[name].colour) for name, styles in known if name]


def scored(cell: CellResult) -> Mark:
    return Mark(cell["score"], span(cell["interval"]))


def control(cell: CellResult) -> Entry:
    return cell["control"]


def cell_table(
    view: View, cells: Sequence[CellResult], name: str, title: str, columns: Mapping[str, Column], note: str = ""
) -> Table:
    """A row per cell, all of one metric and data set."""
    axes = [axis.capitalize() for axis in ("model", "explainer") if cells and cells[0].get(axis)]
    columns = {**columns, "Verdict": lambda cell: Mark(cell["verdict"], tone=cell["verdict"])}

    def entry(cell: CellResult, column: Column) -> Entry:
        return cell["detail"][column] if isinstance(column, str) else column(cell)

    rows = [[*names(view, cell), *(entry(cell, column) for column in columns.values())] for cell in cells]
    return Table(name, title, [*axes, *columns], rows, note)


def curves_per_explainer(
    view: View,
    cells: Sequence[CellResult],
    x: Axis,
    y: Axis,
    points: Callable[[Any], Points],
    chance: Callable[[Any], Points] | None = None,
) -> list[Lines]:
    """A panel per explainer with a line per model, as in the paper; the control, on top, is their mean."""
    panels = []
    for explainer, own in split(cells, "explainer").items():
        series = [Series(view.models[str(cell["model"])], *points(cell["detail"])) for cell in own]
        if chance:
            xs, ys = zip(*(chance(cell["detail"]) for cell in own), strict=True)
            series.append(Series(CONTROL, xs[0], [sum(each) / len(each) for each in zip(*ys, strict=True)]))
        panels.append(Lines(explainer, x, y, series))
    return panels


def top_bars(title: str, unit: str, style: Style, features: Sequence[str], values: Sequence[float]) -> Bars:
    top = top_features(values, BARS)
    labels, sizes = [features[index] for index in top], [values[index] for index in top]
    return Bars(title, unit if top else "every attribution is zero", labels, [(style, sizes)])


def of_first_model(cells: Sequence[CellResult]) -> Sequence[CellResult]:
    """Examples are shown for one model: the forest, as in the paper, if it ran."""
    return [cell for cell in cells if cell["model"] == cells[0]["model"]]
