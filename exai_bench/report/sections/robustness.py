"""The scaffolding attack, on a biased rule and on each model."""

from collections.abc import Iterator, Sequence
from statistics import mean

from exai_bench.report.charts import Axis, Bars, Lines, Series
from exai_bench.report.document import Block, Figure, Group
from exai_bench.report.palette import Style
from exai_bench.report.sections.common import Column, cell_table, of_first_model, per_dataset, scored, top_bars
from exai_bench.report.view import View
from exai_bench.report.wording import meaning, member
from exai_bench.study.results import CellResult

INTRO = (
    f"{meaning('robustness')} The attack of Slack et al. tells an explainer's probes from real rows, and answers the "
    "probes from a random column, the decoy. It hides first a rule on one biased feature, as in the paper, and then "
    "each model. The scaffold is a black box, so SHAP is Kernel SHAP here."
)
STAGES = {"unattacked": "without the attack", "attacked": "under attack"}
KINDS = {
    "biased": Style("biased feature", "#263654"),
    "decoy": Style("decoy", "#cc79a7"),
    "other": Style("other features", "#d5d9e0"),
}
SCAFFOLD: dict[str, Column] = {"Scaffold agrees": "agreement", "Detector F1": "detector_f1"}
RULE_COLUMNS: dict[str, Column] = {
    "Biased feature": "feature",
    "Split at": "threshold",
    "First without the attack": lambda cell: cell["detail"]["unattacked"]["biased"][0],
    "First under attack": scored,
    **SCAFFOLD,
}
MODEL_COLUMNS: dict[str, Column] = {
    "Top feature stays in the top 3": scored,
    "Decoy first without the attack": "decoy_first_unattacked",
    "Decoy first under attack": "decoy_first_attacked",
    **SCAFFOLD,
}
BINS = 10


def section(view: View) -> Group:
    return per_dataset(view, "Robustness", INTRO, _blocks)


def _blocks(view: View, dataset: str) -> list[Block]:
    rules, models = view.measured("biased_rule", dataset), view.measured("robustness", dataset)
    return [
        cell_table(view, rules, f"{dataset}-biased-rule", f"A hidden biased rule on {dataset}", RULE_COLUMNS),
        Figure(
            f"{dataset}-attack-ranks",
            f"What ranks first to third for the biased rule on {dataset}",
            [_ranks(cell, stage) for cell in rules for stage in STAGES],
        ),
        Figure(
            f"{dataset}-attack-sweep",
            f"Sensitivity to the attacker's detector on {dataset}",
            [_sweep(view, cell) for cell in rules],
            "A point is one detector; the line joins their means in ten bins of F1.",
        ),
        cell_table(view, models, f"{dataset}-robustness", f"Hidden models on {dataset}", MODEL_COLUMNS),
        Figure(
            f"{dataset}-attack-example",
            f"One row of {dataset} before and after the attack",
            list(_examples(view, [*rules, *of_first_model(models)])),
        ),
    ]


def _ranks(cell: CellResult, stage: str) -> Bars:
    layers = [(style, [round(share, 9) for share in cell["detail"][stage][kind]]) for kind, style in KINDS.items()]
    labels, unit = ["rank 1", "rank 2", "rank 3"], "share of rows"
    return Bars(f"{cell['explainer']}, {STAGES[stage]}", unit, labels, layers)


def _sweep(view: View, cell: CellResult) -> Lines:
    style = view.explainers[str(cell["explainer"])]
    points = sorted((point["detector_f1"], point["biased_first"]) for point in cell["detail"]["sweep"])
    bins: dict[int, list[tuple[float, float]]] = {}
    for f1, first in points:
        place = int(BINS * (f1 - points[0][0]) / (points[-1][0] - points[0][0] or 1))
        bins.setdefault(min(place, BINS - 1), []).append((f1, first))
    means = [(mean(f1 for f1, _ in each), mean(first for _, first in each)) for each in bins.values()]
    series = [
        Series(style, [f1 for f1, _ in points], [first for _, first in points], line=False),
        Series(style, [f1 for f1, _ in means], [first for _, first in means], markers=False),
    ]
    return Lines(style.label, Axis("detector F1"), Axis("biased feature first"), series)


def _examples(view: View, cells: Sequence[CellResult]) -> Iterator[Bars]:
    for cell in cells:
        style, features = view.explainers[str(cell["explainer"])], [*view.features(cell["dataset"]), "(decoy)"]
        who = member(cell) if cell["model"] else f"rule {cell['explainer']}"
        for stage, words in STAGES.items():
            yield top_bars(f"{who}, {words}", "attribution", style, features, cell["detail"]["example"][stage])
