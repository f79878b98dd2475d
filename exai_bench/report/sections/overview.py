"""The first screen, and the scorecard."""

from collections.abc import Sequence
from statistics import median

from exai_bench.metrics import CELL_METRICS
from exai_bench.report import caveats
from exai_bench.report.document import Block, Entry, Group, Mark, Notes, Table, shown
from exai_bench.report.duel import Duel, duels, estimates, rivalries
from exai_bench.report.sections.common import names, per_dataset
from exai_bench.report.view import View, split
from exai_bench.report.wording import counted, listed, meaning, member, proper, span, title, verdict_counts
from exai_bench.study.results import FAILING, CellResult, label

HEADINGS = [f"{title(name)} ({metric.better} is better)" for name, metric in CELL_METRICS.items()]
HOW_TO_READ = (
    "Bold: better over the models, by the median gap, with the two median scores (efficiency in seconds per row). "
    "Otherwise the models are named on which one is clearly ahead."
)
SHORT = ("error", "drifted", "failed", "known")  # the gravest first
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
    failing = _with_verdict(view, *(verdict for verdict in SHORT if verdict in FAILING))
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
    return Table("better-explainer", "Which explainer is better", ["Data set", *HEADINGS], rows, HOW_TO_READ, wide=True)


def shortfalls(view: View) -> Table:
    rows: list[list[Entry]] = [
        [Mark(verdict, tone=verdict), title(metric), len(cells), _where(cells)]
        for verdict in SHORT
        for metric, cells in split([cell for cell in view.cells if cell["verdict"] == verdict], "metric").items()
    ]
    note = "A known cell falls short of what is expected, as it did in the accepted baseline."
    return Table("shortfalls", "Failed and known cells", ["Verdict", "Metric", "Cells", "Where"], rows, note)


def reasons(view: View) -> Group:
    cells = _with_verdict(view, *SHORT, "skipped")
    few_failing = len(cells) <= FEW_REASONS and any(cell["verdict"] in FAILING for cell in cells)
    table = _reasons(cells, "Why cells did not pass")
    return Group(f"The reasons, skipped cells included ({len(cells)})", [table], folded=not few_failing)


def scorecards(view: View) -> Group:
    intro = (
        "Each score stands over its interval. The metrics answer different questions, so they are never blended. "
        "A verdict covers all that is expected of a cell, such as its local stability, and not the score alone."
    )
    return per_dataset(view, "Scorecard", intro, lambda view, dataset: [scorecard(view, dataset)])


def scorecard(view: View, dataset: str) -> Table:
    rows = [
        [*names(view, {"model": model, "explainer": explainer}), *map(_scorecard_entry, cells)]
        for model in view.models
        for explainer in view.explainers
        if any(cells := [view.cell(metric, dataset, model, explainer) for metric in CELL_METRICS])
    ]
    return Table(f"{dataset}-scorecard", f"Scores on {dataset}", ["Model", "Explainer", *HEADINGS], rows)


def medians(view: View, *, brief: bool = False) -> Table:
    """A line per data set and metric, for a terminal. A brief one doesn't say on which models each explainer leads."""
    rivals, rows = rivalries(view)[:1], []
    for dataset in view.datasets:
        found = [duels(view, each, dataset) for each in rivals]
        for metric, kind in CELL_METRICS.items():
            if cells := view.measured(metric, dataset):
                name = f"{'seconds per row' if kind.timed else title(metric).lower()} ({kind.better})"
                scores = map(_median_scores(view, cells).get, view.explainers)
                verdicts = (each[metric].verdict if brief else _where_each_leads(each[metric]) for each in found)
                row: list[Entry] = [dataset, name, *scores, *verdicts]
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


def _where_each_leads(duel: Duel) -> str:
    if duel.winner or not all(duel.wins.values()):
        return duel.verdict
    return "; ".join(f"{proper(name)} on {', '.join(models)}" for name, models in duel.wins.items())


def _outcome(view: View, duel: Duel) -> Mark:
    if not duel.bouts:
        return Mark(duel.verdict, tone="skipped")
    scores = " against ".join(map(shown, duel.medians))
    if duel.winner:
        return Mark(duel.verdict, scores, "better", view.explainers[duel.winner].colour)
    ahead = {name: ", ".join(models) for name, models in duel.wins.items() if models}
    if len(ahead) == 2:
        return Mark(duel.verdict, "; ".join(f"{duel.clear_lead(name)} on {models}" for name, models in ahead.items()))
    return Mark(duel.verdict, *ahead.values()) if ahead else Mark(duel.verdict, scores, "undecided")


def _with_verdict(view: View, *verdicts: str) -> list[CellResult]:
    return [cell for verdict in verdicts for cell in view.cells if cell["verdict"] == verdict]


def _where(cells: Sequence[CellResult]) -> str:
    return "; ".join(
        ": ".join(filter(None, [dataset, listed([member(cell) for cell in own], most=3)]))
        for dataset, own in split(cells, "dataset").items()
    )


def _scorecard_entry(cell: CellResult | None) -> Entry:
    if cell is None:
        return None
    detail, verdict = cell["detail"], cell["verdict"]
    remarks = [
        span(cell["interval"]),
        "masked" if detail.get("basis") == "masked" else "",
        f"at {counted(detail['timings'][-1]['rows'], 'row')}" if "timings" in detail else "",
        "" if verdict == "passed" else verdict,
    ]
    return Mark(cell["score"], "; ".join(filter(None, remarks)), verdict)


def _reasons(cells: Sequence[CellResult], heading: str) -> Table:
    rows: list[list[Entry]] = [[label(c), Mark(c["verdict"], tone=c["verdict"]), c["reason"]] for c in cells]
    return Table("reasons", heading, ["Cell", "Verdict", "Reason"], rows, wide=True)
