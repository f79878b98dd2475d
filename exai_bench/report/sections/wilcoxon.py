"""Signed-rank tests: between explainers, and between models."""

from exai_bench.metrics.wilcoxon import ALPHA
from exai_bench.report.document import Block, Entry, Group, Mark, Table, shown
from exai_bench.report.duel import Rivals, duels, rivalries
from exai_bench.report.sections.common import per_dataset
from exai_bench.report.view import View
from exai_bench.report.wording import proper, title
from exai_bench.study.results import CellResult

INTRO = (
    "Exact two-sided signed-rank tests. Explainers are paired over the models, with Holm's correction over the "
    "metrics; models are paired over the same folds, with Holm's correction over the pairs."
)
CLEAR = (
    "An explainer is clearly ahead on a model if the two intervals are apart, and the gap is above the metric's noise "
    f"floor. It is better if it is clearly ahead on every model, or if the corrected p is below {ALPHA}."
)


def section(view: View) -> Group:
    return per_dataset(view, "Wilcoxon tests", INTRO, _blocks)


def between_explainers(view: View, rivals: Rivals, name: str, *datasets: str) -> Table:
    first, second = map(proper, rivals)
    rows: list[list[Entry]] = [
        [
            title(metric),
            len(duel.bouts),
            *duel.medians,
            duel.p,
            duel.p_holm,
            Mark(duel.verdict, tone="better" * bool(duel.winner)),
            *(", ".join(models) if len(datasets) == 1 else len(models) for models in duel.wins.values()),
        ]
        for metric, duel in duels(view, rivals, *datasets).items()
        if duel.bouts
    ]
    medians, ahead = [f"{first} median", f"{second} median"], [f"{first} clearly ahead", f"{second} clearly ahead"]
    columns = ["Metric", "Pairs", *medians, "p", "Holm's p", "Better", *ahead]
    heading = f"{first} against {second} on {', '.join(datasets)}"
    return Table(f"{name}-wilcoxon-{'-'.join(rivals)}", heading, columns, rows, CLEAR)


def _blocks(view: View, dataset: str) -> list[Block]:
    return [
        *(between_explainers(view, rivals, dataset, dataset) for rivals in rivalries(view)),
        *(_between_models(view, cell) for cell in view.measured("wilcoxon", dataset)),
    ]


def _between_models(view: View, cell: CellResult) -> Table:
    dataset, detail, medians = cell["dataset"], cell["detail"], cell["detail"]["medians"]
    rows: list[list[Entry]] = []
    for pair in detail["pairs"]:
        names = pair["first"], pair["second"]
        better = "undecided"
        if pair["p_holm"] < ALPHA:
            better = max(names, key=lambda name: (medians[name], sum(detail["accuracies"][name])))
        marks = [Mark(name, colour=view.models[name].colour if name in view.models else "") for name in names]
        outcome = Mark(better, tone="better" if pair["p_holm"] < ALPHA else "undecided")
        rows.append([*marks, *(medians[name] for name in names), pair["p"], pair["p_holm"], outcome])
    note = "The folds are of training rows, so accuracy may differ from that on the test rows. "
    note += f"Always naming the largest class scores {shown(detail['majority_share'])}."
    if not detail["decidable"]:
        note += f" So few folds can't give a corrected p below {ALPHA}; the standard profile has more."
    columns = ["First", "Second", "First's median", "Second's median", "p", "Holm's p", "More accurate"]
    heading = f"Accuracy of the models over {detail['folds']} folds of {dataset}"
    return Table(f"{dataset}-wilcoxon-models", heading, columns, rows, note)
