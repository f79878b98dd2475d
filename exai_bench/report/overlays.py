"""The curves of two runs, laid over each other."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from exai_bench.report.charts import Axis, Lines, Series
from exai_bench.report.document import Block, Figure, Group, Notes
from exai_bench.report.palette import Style
from exai_bench.report.sections.common import Points
from exai_bench.report.view import View
from exai_bench.report.wording import member, title
from exai_bench.study.results import CellResult

CURVES: dict[str, tuple[str, str, Callable[[Any], Points]]] = {
    "descriptive_accuracy": (
        "top features removed",
        "accuracy",
        lambda detail: (detail["removed"], detail[detail["basis"]]["accuracy"]),
    ),
    "sparsity": ("threshold", "share of features below", lambda detail: (detail["thresholds"], detail["curve"])),
    "completeness": (
        "features moved",
        "share of rows remaining",
        lambda detail: (detail["perturbation"], detail["remaining"]),
    ),
}
OLD = Style("old", "#000000", dashed=True)
Pair = tuple[CellResult, CellResult]


def section(view: View, pairs: Sequence[Pair], drifted: Sequence[CellResult]) -> Group:
    """A data set's curves are unfolded if any of its cells drifted."""
    if not all("detail" in cell for pair in pairs for cell in pair):
        return Group("Curves", [Notes(["A baseline keeps no curves. Compare two runs to see them."])])
    groups: list[Block] = [
        Group(
            dataset,
            [_figure(view, dataset, metric, pairs) for metric in CURVES],
            folded=all(cell["dataset"] != dataset for cell in drifted),
        )
        for dataset in view.datasets
    ]
    return Group("Curves", groups)


def _figure(view: View, dataset: str, metric: str, pairs: Sequence[Pair]) -> Figure:
    x, y, points = CURVES[metric]
    panels = []
    for was, now in pairs:
        if (now["dataset"], now["metric"]) == (dataset, metric):
            style = view.explainers[str(now["explainer"])]
            new = Series(replace(style, label=f"new, {style.label}"), *points(now["detail"]), markers=False)
            old = Series(OLD, *points(was["detail"]))
            masked = ", masked" * (now["detail"].get("basis") == "masked")
            panels.append(Lines(member(now) + masked, Axis.from_zero(x, [*old.x, *new.x]), Axis(y), [new, old]))
    return Figure(f"{dataset}-{metric}", f"{title(metric)} on {dataset}", panels)
