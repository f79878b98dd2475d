"""The first screen, and the scorecard."""

from collections.abc import Sequence
from statistics import median

from exai_bench.metrics import CELL_METRICS
from exai_bench.report import caveats
from exai_bench.report.document import Block, Entry, Group, Mark, Notes, Table, shown
from exai_bench.report.duel import Duel, duels, estimates, rivalries
from exai_bench.report.sections.common import names, scored
from exai_bench.report.view import View, has_score, split
from exai_bench.report.wording import counted, listed, meaning, member, proper, title, verdict_counts
from exai_bench.study.results import FAILING, CellResult, label

HEADINGS = [f"{title(name)} ({metric.better} is better)" for name, metric in CELL_METRICS.items()]
HOW_TO_READ = (
    "In bold: better over the models, by the median gap. “On 3 of 8 models”: clearly ahead on those, and on none "
    "clearly behind. Below: the two median scores; efficiency is in seconds per row."
)
FEW_REASONS = 8


def subtitle(view: View) -> str:
    results = view.results
    return f"Profile {results['profile']}, seed {results['seed']}, {results['created']}: {verdict_counts(view.cells)}."


def opening(view: View) -> list[Block]:
    return [
        Notes(caveats.warnings(view), warning=True),
        headline(view) or Notes(["It takes two explainers to say which is better. The scorecard has the scores."]),
        Notes([f"{title(metric)}: {meaning(metric)}" for metric in CELL_METRICS]),
        shortfalls(view),
        reasons(view),
        Notes([*caveats.notes(view), *view.results["notices"]]),
    ]


def summary(view: View) -> list[Block]:
    """The first screen, for where nothing can be folded away."""
    failing = [cell for cell in view.cells if cell["verdict"] in FAILING]
    return [
        Notes(caveats.warnings(view), warning=True),
        headline(view) or medians(view),
        shortfalls(view),
        _reasons(failing[:FEW_REASONS], "Why the first cells failed" if failing[FEW_REASONS:] else "Why cells failed"),
        Notes(caveats.notes(view)),
    ]


def headline(view: View) -> Table:
    rows: list[list[Entry]] = []
    for rivals in rivalries(view):
        for dataset in view.datasets:
            found = duels(view, rivals, dataset).values()
            if models := max(len(duel.bouts) for duel in found):
                who = f"{' against '.join(map(proper, rivals))}, {counted(models, 'model')}"
                rows.append([Mark(dataset, who), *(_outcome(view, duel) for duel in found)])
    return Table("better-explainer", "Which explainer is better", ["Data set", *HEADINGS], rows, HOW_TO_READ, True)


def shortfalls(view: View) -> Table:
    rows: list[list[Entry]] = [
        [Mark(verdict, tone=verdict), title(metric), len(cells), _where(cells)]
        for verdict in (*FAILING, "known")
        for metric, cells in split([cell for cell in view.cells if cell["verdict"] == verdict], "metric").items()
    ]
    note = "A known cell falls short of what is expected, as it did in the accepted baseline."
    return Table("shortfalls", "Failed and known cells", ["Verdict", "Metric", "Cells", "Where"], rows, note)


def reasons(view: View) -> Group:
    order = (*FAILING, "known", "skipped")
    cells = [cell for verdict in order for cell in view.cells if cell["verdict"] == verdict]
    few_failing = len(cells) <= FEW_REASONS and any(cell["verdict"] in FAILING for cell in cells)
    table = _reasons(cells, "Why cells did not pass")
    return Group(f"The reasons, skipped cells included ({len(cells)})", [table], folded=not few_failing)


def scorecards(view: View) -> Group:
    intro = "Each score stands over its interval. The metrics answer different questions, so they are never blended."
    return Group("Scorecard", [scorecard(view, dataset) for dataset in view.datasets], intro)


def scorecard(view: View, dataset: str) -> Table:
    rows = [
        [*names(view, {"model": model, "explainer": explainer}), *map(_scorecard_entry, cells)]
        for model in view.models
        for explainer in view.explainers
        if any(cells := [view.cell(metric, dataset, model, explainer) for metric in CELL_METRICS])
    ]
    return Table(f"{dataset}-scorecard", f"Scores on {dataset}", ["Model", "Explainer", *HEADINGS], rows)


def medians(view: View) -> Table:
    """A line per data set and metric, for a terminal."""
    rivals, rows = rivalries(view)[:1], []
    for dataset in view.datasets:
        found = [duels(view, each, dataset) for each in rivals]
        for metric, kind in CELL_METRICS.items():
            if cells := view.measured(metric, dataset):
                name = f"{'seconds per row' if kind.timed else title(metric).lower()} ({kind.better})"
                scores = map(_median_scores(view, cells).get, view.explainers)
                row: list[Entry] = [dataset, name, *scores, *(each[metric].verdict for each in found)]
                rows.append(row)
    columns = ["data set", "median over models (best)", *view.explainers, *(" or ".join(each) + "?" for each in rivals)]
    return Table("medians", "", columns, rows)


def _median_scores(view: View, cells: Sequence[CellResult]) -> dict[str, float]:
    """Per explainer, over the models on which all of them have a score."""
    explainers = len(split(cells, "explainer"))
    scores: dict[str, list[float]] = {}
    for rivals in (own for own in split(cells, "model").values() if len(own) == explainers):
        for cell, estimate in zip(rivals, estimates(view, rivals), strict=True):
            scores.setdefault(str(cell["explainer"]), []).append(estimate.value)
    return {name: median(values) for name, values in scores.items()}


def _outcome(view: View, duel: Duel) -> Mark:
    if not duel.bouts:
        return Mark(duel.verdict, tone="skipped")
    scores = " against ".join(map(shown, duel.medians))
    if duel.winner:
        return Mark(duel.verdict, scores, "better", view.explainers[duel.winner].colour)
    return Mark(duel.verdict, scores, "" if any(duel.wins.values()) else "undecided")


def _where(cells: Sequence[CellResult]) -> str:
    return "; ".join(
        ": ".join(filter(None, [dataset, listed([member(cell) for cell in own], most=3)]))
        for dataset, own in split(cells, "dataset").items()
    )


def _scorecard_entry(cell: CellResult | None) -> Entry:
    if cell is None:
        return None
    if not has_score(cell):
        return Mark(None, cell["verdict"], cell["verdict"])
    detail = cell["detail"]
    rows = f"at {counted(detail['timings'][-1]['rows'], 'row')}" if "timings" in detail else ""
    return scored(cell, "masked" * (detail.get("basis") == "masked"), rows)


def _reasons(cells: Sequence[CellResult], heading: str) -> Table:
    rows: list[list[Entry]] = [[label(c), Mark(c["verdict"], tone=c["verdict"]), c["reason"]] for c in cells]
    return Table("reasons", heading, ["Cell", "Verdict", "Reason"], rows, cards=True)
