"""The first screen of a report, with its warnings and notes, and the scorecard."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from exai_bench.metrics import METRICS
from exai_bench.metrics.ranking import top_count
from exai_bench.report.document import Block, Entry, Group, Mark, Notes, Table, counted, formatted, listed, span
from exai_bench.report.paired import COMPARED, PairedComparison, compare_metrics, explainer_pairs, typical
from exai_bench.report.sections import names, section
from exai_bench.report.view import (
    View,
    display_name,
    group_by,
    meaning,
    member,
    score,
    title,
    top_features,
    verdict_counts,
)
from exai_bench.study.results import FAILING, CellResult, label

HEADINGS = [f"{title(name)} ({METRICS[name].better} is better)" for name in COMPARED]
HOW_TO_READ = (
    "Bold: better over the models, by the typical gap, with the two typical scores (efficiency in seconds per row). "
    "Otherwise the models are named on which one is clearly ahead."
)
NOT_PASSED = ("error", "drifted", "failed", "known")  # the gravest first
FEW_REASONS = 8


def subtitle(view: View) -> str:
    results = view.results
    return f"Profile {results['profile']}, seed {results['seed']}, {results['created']}: {verdict_counts(view.cells)}."


def opening(view: View) -> list[Block]:
    return [
        Notes(warnings(view), warning=True),
        headline(view) or Notes(["It takes two explainers to say which is better. The scorecard has the scores."]),
        Notes([f"{title(metric)}: {meaning(metric)}" for metric in COMPARED]),
        shortfalls(view),
        reasons(view),
        Notes([*notes(view), *view.results["notices"]]),
    ]


def summary(view: View) -> list[Block]:
    """The first screen, for where nothing can be folded away."""
    failing = _with_verdict(view, *(verdict for verdict in NOT_PASSED if verdict in FAILING))
    return [
        Notes(warnings(view), warning=True),
        *([table] if (table := headline(view)) else score_tables(view)),
        shortfalls(view),
        _reasons(failing[:FEW_REASONS], "Why the first cells failed" if failing[FEW_REASONS:] else "Why cells failed"),
        Notes(notes(view)),
    ]


def headline(view: View) -> Table:
    rows: list[list[Entry]] = []
    for pair in explainer_pairs(view):
        for dataset in view.datasets:
            found = compare_metrics(view, pair, dataset).values()
            if models := max(len(paired.observations) for paired in found):
                who = f"{' against '.join(map(display_name, pair))}, {counted(models, 'model')}"
                rows.append([Mark(dataset, who), *(_outcome(view, paired) for paired in found)])
    return Table("better-explainer", "Which explainer is better", ["Data set", *HEADINGS], rows, HOW_TO_READ, wide=True)


def shortfalls(view: View) -> Table:
    rows: list[list[Entry]] = [
        [Mark(verdict, tone=verdict), title(metric), len(cells), _where(cells)]
        for verdict in NOT_PASSED
        for metric, cells in group_by([cell for cell in view.cells if cell["verdict"] == verdict], "metric").items()
    ]
    note = "A known cell falls short of what is expected, as it did in the accepted baseline."
    return Table("shortfalls", "Failed and known cells", ["Verdict", "Metric", "Cells", "Where"], rows, note)


def reasons(view: View) -> Group:
    cells = _with_verdict(view, *NOT_PASSED, "skipped")
    few_failing = len(cells) <= FEW_REASONS and any(cell["verdict"] in FAILING for cell in cells)
    table = _reasons(cells, "Why cells did not pass")
    return Group(f"The reasons, skipped cells included ({len(cells)})", [table], folded=not few_failing)


@section("Scorecard")
def scorecards(view: View, dataset: str) -> list[Block]:
    """Each score stands over its interval. The metrics answer different questions, so they are never blended. A verdict
    covers all that is expected of a cell, such as its local stability, and not the score alone."""
    return [scorecard(view, dataset)]


def scorecard(view: View, dataset: str) -> Table:
    rows = [
        [*names(view, {"model": model, "explainer": explainer}), *map(_scorecard_entry, cells)]
        for model in view.models
        for explainer in view.explainers
        if any(cells := [view.cell(metric, dataset, model, explainer) for metric in COMPARED])
    ]
    return Table(f"{dataset}-scorecard", f"Scores on {dataset}", ["Model", "Explainer", *HEADINGS], rows)


def score_tables(view: View) -> list[Table]:
    """Make a narrow table for each two explainers, or of the scores alone if there is only one."""
    tables = []
    for pair in explainer_pairs(view):
        rows: list[list[Entry]] = [
            [dataset, _short_heading(metric), *paired.typical, paired.verdict]
            for dataset in view.datasets
            for metric, paired in compare_metrics(view, pair, dataset).items()
            if paired.observations
        ]
        tables.append(Table("scores", "", ["data set", "typical score (best)", *pair, "better"], rows))
    if any(tables):
        return tables
    rows = [
        [dataset, _short_heading(metric), name, typical(metric, [score(cell) for cell in cells])]
        for dataset in view.datasets
        for metric in COMPARED
        for name, cells in group_by(view.measured(metric, dataset), "explainer").items()
    ]
    return [Table("scores", "", ["data set", "metric (best)", "explainer", "typical score"], rows)]


def _short_heading(metric: str) -> str:
    return f"{'seconds per row' if METRICS[metric].timed else title(metric).lower()} ({METRICS[metric].better})"


def _outcome(view: View, paired: PairedComparison) -> Mark:
    if not paired.observations:
        return Mark(paired.verdict, tone="skipped")
    scores = " against ".join(map(formatted, paired.typical))
    if paired.winner:
        return Mark(paired.verdict, scores, "better", view.explainers[paired.winner].colour)
    ahead = {name: ", ".join(models) for name, models in paired.wins.items() if models}
    if len(ahead) == 2:
        return Mark(
            paired.verdict, "; ".join(f"{paired.clear_lead(name)} on {models}" for name, models in ahead.items())
        )
    return Mark(paired.verdict, *ahead.values()) if ahead else Mark(paired.verdict, scores, "undecided")


def _with_verdict(view: View, *verdicts: str) -> list[CellResult]:
    return [cell for verdict in verdicts for cell in view.cells if cell["verdict"] == verdict]


def _where(cells: Sequence[CellResult]) -> str:
    return "; ".join(
        ": ".join(filter(None, [dataset, listed([member(cell) for cell in own], most=3)]))
        for dataset, own in group_by(cells, "dataset").items()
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


def warnings(view: View) -> list[str]:
    lines = [view.gate["problem"]] if view.gate.get("problem") else []
    if not view.results["complete"]:
        lines.append("This run is partial: it was interrupted or has not finished.")
    lines += [f"{each['dataset']} {each['model']}: {note}" for each in view.results["models"] for note in each["notes"]]
    return [*lines, *_identifiers(view), *_fallbacks(view)]


def notes(view: View) -> list[str]:
    lines = [f"{name}: {note}" for name in view.datasets for note in view.results["datasets"][name]["notes"]]
    for dataset in view.datasets:
        cells = view.measured("descriptive_accuracy", dataset)
        if masked := dict.fromkeys(str(cell["model"]) for cell in cells if cell["detail"]["basis"] == "masked"):
            lines.append(f"{dataset}: descriptive accuracy is masked, not retrained, for {listed(list(masked))}.")
    return [*view.gate.get("lines", []), *lines, *_fooled(view)]


def _fooled(view: View) -> list[str]:
    """The more robust explainer may still be fooled on nearly every row."""
    shares = {
        name: median(cell["detail"]["decoy_first_attacked"] for cell in own)
        for name, own in group_by(view.measured("robustness", *view.datasets), "explainer").items()
    }
    fooled = [f"{display_name(name)} {share:.0%}" for name, share in shares.items() if share > 0.5]
    return (
        [f"Under attack, the decoy ranks first in most rows (median over cells): {listed(fooled)}."] if fooled else []
    )


def _identifiers(view: View) -> Iterator[str]:
    for dataset in view.datasets:
        features = view.features(dataset)
        tops = {
            member(each): [features[index] for index in top_features(each["importance"], top_count(len(features)))]
            for each in view.explanations(dataset)
            if each["explainer"] != "random"
        }
        for name in view.results["datasets"][dataset]["identifiers"]:
            if ranks := [f"{top.index(name) + 1} for {who}" for who, top in tops.items() if name in top]:
                yield (
                    f"{dataset}: the identifier {name} ranks {listed(ranks)}. "
                    "A model that relies on it may have learned the capture rather than the attack."
                )


def _fallbacks(view: View) -> Iterator[str]:
    affected: dict[str, dict[str, None]] = {}
    entries: list[Any] = [*view.results["explanations"], *view.cells]
    for entry in entries:
        if reason := entry["fallback"]:
            affected.setdefault(reason, {})[f"{entry['dataset']} {member(entry)}".strip()] = None
    return (f"Fell back to the library for {listed(list(names))}: {reason}" for reason, names in affected.items())
