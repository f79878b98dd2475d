"""Checks against a known answer, which the paper lacks."""

from exai_bench.report.document import Block, Group, Mark
from exai_bench.report.sections.common import Column, cell_table, control, per_dataset, scored
from exai_bench.report.view import View
from exai_bench.report.wording import meaning, span, title

INTRO = (
    "Here the right answer is known, so an explainer can be wrong. Only the data set synthetic has planted features."
)
CHECKS: dict[str, tuple[str, dict[str, Column]]] = {
    "planted": (
        "The noise ratio is the mean importance of a noise feature over that of a planted one.",
        {
            "Recovered": scored,
            "Control": control,
            "Noise ratio": "noise_ratio",
            "Missed": lambda cell: ", ".join(cell["detail"]["missed"]),
        },
    ),
    "exact_shapley": (
        "On a model of at most 12 features; all zeros would score 1. Only Kernel SHAP estimates these very values, so "
        "the others need only point the same way.",
        {
            "Algorithm": "algorithm",
            "Relative error": scored,
            "Cosine": lambda cell: Mark(cell["detail"]["similarity"], span(cell["detail"]["similarity_interval"])),
        },
    ),
    "shuffled_labels": (
        "An explainer that gives the same answer either way describes the rows, not the model.",
        {"Cosine with the real model's": scored, "Between two real runs": "unchanged"},
    ),
}


def section(view: View) -> Group:
    return per_dataset(view, "Ground truth", INTRO, _blocks)


def _blocks(view: View, dataset: str) -> list[Block]:
    return [
        cell_table(
            view,
            view.measured(metric, dataset),
            f"{dataset}-{metric.replace('_', '-')}",
            f"{title(metric)} on {dataset}. {meaning(metric)}",
            columns,
            note,
        )
        for metric, (note, columns) in CHECKS.items()
    ]
