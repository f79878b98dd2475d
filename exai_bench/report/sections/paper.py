"""The paper's conclusions against this run."""

from exai_bench.report.document import Entry, Group, Mark, Notes, Table
from exai_bench.report.paper import published
from exai_bench.report.paper.conclusions import CONCLUSIONS
from exai_bench.report.paper.findings import all_of
from exai_bench.report.sections.wilcoxon import between_explainers
from exai_bench.report.view import View
from exai_bench.report.wording import title

INTRO = (
    "The conclusions of Arreche et al., E-XAI (IEEE Access, 2024), held against this run's cells on the paper's data "
    "sets; generated data and your own never count. A conclusion is supported if all of its claims are, and "
    "contradicted if any is. Its published figures come from other models and scripts, and are no target."
)
OUTCOMES = {True: "supported", False: "contradicted", None: "undecided"}


def section(view: View) -> Group:
    datasets = [name for name in view.datasets if name in published.DATASETS]
    summary: list[list[Entry]] = []
    claims: list[list[Entry]] = []
    for number, conclusion in enumerate(CONCLUSIONS, start=1):
        found = {claim: test(view) for claim, test in conclusion.claims.items()}
        parts = [each.holds for each in found.values()]
        outcome = _outcome(
            all_of(parts), f"claims: {', '.join(OUTCOMES[part] for part in parts)}" * (len(set(parts)) > 1)
        )
        topic = f"{number}. {conclusion.topic}"
        summary.append([topic, " ".join(found), outcome, conclusion.figures(), conclusion.differences])
        claims += [[f"{number}. {claim}", _outcome(each.holds), each.evidence] for claim, each in found.items()]
    columns = ["Topic", "The paper concludes", "This run", "Published", "Why the figures are not comparable"]
    nine = Table("paper-conclusions", "The nine conclusions", columns, summary, wide=True)
    if not datasets:
        absent = Notes([f"All are undecided: this run has none of {', '.join(published.DATASETS)}."])
        return Group("The paper", [absent, Group("The conclusions", [nine], folded=True)], INTRO)
    evidence = ["Claim", "This run", "Evidence"]
    areas = [_areas(view, metric, datasets) for metric in ("descriptive_accuracy", "sparsity")]
    blocks = [
        nine,
        Table("paper-claims", f"Claim by claim, on {', '.join(datasets)}", evidence, claims, wide=True),
        between_explainers(view, published.RIVALS, "paper", *datasets),
    ]
    return Group("The paper", [*blocks, Group("Published areas beside ours", areas, folded=True)], INTRO)


def _outcome(holds: bool | None, note: str = "") -> Mark:
    return Mark(OUTCOMES[holds], note, OUTCOMES[holds])


def _areas(view: View, metric: str, datasets: list[str]) -> Table:
    theirs = published.areas(metric)
    rows: list[list[Entry]] = [
        [dataset, model, *theirs[dataset, model], *(cell["score"] if cell else None for cell in cells)]
        for dataset in datasets
        for model in view.models
        if (dataset, model) in theirs
        if any(cells := [view.cell(metric, dataset, model, name) for name in published.RIVALS])
    ]
    columns = ["Data set", "Model", "Published SHAP", "Published LIME", "Our SHAP", "Our LIME"]
    return Table(f"paper-{metric.replace('_', '-')}", f"{title(metric)}: areas", columns, rows)
