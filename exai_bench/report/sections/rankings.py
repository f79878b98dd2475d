"""Global feature rankings, and how far they agree."""

from exai_bench.report.charts import Heatmap
from exai_bench.report.document import Block, Figure, Group, shown
from exai_bench.report.sections.common import per_dataset, top_bars
from exai_bench.report.view import View, score
from exai_bench.report.wording import member

INTRO = (
    "A feature's importance is its mean absolute attribution over the explained rows. Some explainers work in "
    "probabilities and others in margins, so each ranking has its own scale: compare the order, never the sizes."
)


def section(view: View) -> Group:
    return per_dataset(view, "Rankings", INTRO, _blocks)


def _blocks(view: View, dataset: str) -> list[Block]:
    features = view.features(dataset)
    panels = [
        top_bars(
            member(each),
            each["algorithm"] + f", in {each['units']} units" * (each["units"] in ("probability", "margin")),
            view.explainers[each["explainer"]],
            features,
            each["importance"],
        )
        for each in view.explanations(dataset)
    ]
    return [
        Figure(f"{dataset}-top-features", f"Top features on {dataset}", panels),
        *_common_features(view, dataset),
        Group(f"All {len(features)} features", _all_features(view, dataset), folded=True),
    ]


def _all_features(view: View, dataset: str) -> list[Block]:
    found, features = view.explanations(dataset), view.features(dataset)
    if not found:
        return []
    shares = [[100 * value / (max(each["importance"]) or 1) for value in each["importance"]] for each in found]
    rows = sorted(zip(features, zip(*shares, strict=True), strict=True), key=lambda row: -sum(row[1]))
    values = [[round(share) for share in row] for _, row in rows]
    panel = Heatmap("", [name for name, _ in rows], [member(each) for each in found], values, 100)
    return [Figure(f"{dataset}-all-features", f"Importance on {dataset}, in percent of the top feature's", [panel])]


def _common_features(view: View, dataset: str) -> list[Block]:
    return [
        Figure(
            f"{dataset}-common-features",
            f"Features in common among the top {cell['detail']['k']} on {dataset}",
            [Heatmap("", cell["members"], cell["members"], cell["detail"]["shared"], cell["detail"]["k"])],
            f"Two rankings share {shown(score(cell))} of them on average; by chance, {shown(cell['control'])}.",
        )
        for cell in view.measured("common_features", dataset)
    ]
