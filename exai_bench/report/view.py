"""A results file, indexed and in the order of display."""

import math
from collections.abc import Sequence
from typing import Any

from exai_bench.metrics import METRICS
from exai_bench.report.palette import EXPLAINER_COLOURS, MODEL_COLOURS, styles
from exai_bench.report.sharing import without_folders
from exai_bench.study.config import default_thresholds
from exai_bench.study.results import CellResult, ExplanationResult, Results, all_cells


class View:
    def __init__(self, results: Results) -> None:
        self.results = without_folders(results)
        cells = all_cells(self.results)
        self.datasets = sorted(results["datasets"], key=lambda name: name == "synthetic")
        self.models = styles((cell["model"] for cell in cells if cell["model"]), MODEL_COLOURS)
        self.explainers = styles((cell["explainer"] for cell in cells if cell["explainer"]), EXPLAINER_COLOURS)
        self.cells: list[CellResult] = sorted(cells, key=self._place)
        self._by_key = {(cell["metric"], cell["dataset"], cell["model"], cell["explainer"]): cell for cell in cells}
        self.thresholds = default_thresholds()
        for name, table in results.get("thresholds", {}).items():
            own = {key: value for key, value in table.items() if value is not None}
            self.thresholds[name] = self.thresholds.get(name, {}) | own

    def cell(self, metric: str, dataset: str, model: str | None, explainer: str | None) -> CellResult | None:
        return self._by_key.get((metric, dataset, model, explainer))

    def measured(self, metric: str, *datasets: str, **axes: str | None) -> list[CellResult]:
        """The cells that have a score; `axes` picks a model or an explainer."""
        return [
            cell
            for cell in self.cells
            if cell["metric"] == metric and cell["dataset"] in datasets and has_score(cell)
            if all(cell.get(axis) == name for axis, name in axes.items())
        ]

    def explanations(self, dataset: str) -> list[ExplanationResult]:
        return sorted((each for each in self.results["explanations"] if each["dataset"] == dataset), key=self._place)

    def features(self, dataset: str) -> list[str]:
        return self.results["datasets"][dataset]["features"]

    def _place(self, entry: Any) -> tuple[int, ...]:
        orders: dict[str, Sequence[str]] = {
            "dataset": self.datasets,
            "model": list(self.models),
            "explainer": list(self.explainers),
            "metric": list(METRICS),
        }
        return tuple(order.index(entry[axis]) if entry.get(axis) in order else -1 for axis, order in orders.items())


def has_score(cell: CellResult) -> bool:
    return cell["score"] is not None and math.isfinite(cell["score"])


def score(cell: CellResult) -> float:
    """Of a cell that has one."""
    return math.nan if cell["score"] is None else cell["score"]


def split(cells: Sequence[CellResult], axis: str) -> dict[str, list[CellResult]]:
    """The cells of each model, explainer, data set, metric or verdict, in their order."""
    parts: dict[str, list[CellResult]] = {}
    for cell in cells:
        parts.setdefault(str(cell.get(axis)), []).append(cell)
    return parts


def top_features(values: Sequence[float], k: int) -> list[int]:
    """The k largest in size, without zeros."""
    return sorted((index for index, value in enumerate(values) if value), key=lambda index: -abs(values[index]))[:k]
