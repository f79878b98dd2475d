"""Which of two explainers is better, by how much, or that the data can't tell.

On one model, an explainer is clearly ahead if the two intervals are apart and the gap exceeds the metric's noise floor.
Over several, it is better if it is clearly ahead on each, or by a signed-rank test with Holm's correction.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import geometric_mean, mean, median

from exai_bench.metrics import METRICS
from exai_bench.metrics.wilcoxon import ALPHA, holm, signed_rank
from exai_bench.report.view import View, display_name, has_score, score
from exai_bench.study.results import CellResult

Z = 1.96
COMPARED = ("descriptive_accuracy", "sparsity", "stability", "efficiency", "robustness", "completeness")
Pair = tuple[str, str]


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Observation:
    """The values of two explainers on one data set and model."""

    model: str
    values: tuple[float, float]
    lead: float  # of the first, positive if it is the better: a difference, or for times the log of a ratio
    clear: bool


@dataclass(frozen=True)
class PairedComparison:
    """Two explainers in one metric, paired over models."""

    metric: str
    pair: Pair
    observations: Sequence[Observation]
    p: float
    p_holm: float

    @classmethod
    def of(cls, metric: str, pair: Pair, found: Sequence[Observation]) -> "PairedComparison":
        p = signed_rank_p([each.lead for each in found], 0)
        return cls(metric, pair, found, p, p)

    @property
    def lead(self) -> float:
        return self._typical_lead(self.observations)

    @property
    def typical(self) -> list[float]:
        """Each explainer's typical value over the models."""
        return [typical(self.metric, [each.values[side] for each in self.observations]) for side in (0, 1)]

    @property
    def wins(self) -> dict[str, list[str]]:
        """The models on which each is clearly ahead."""
        return {name: [each.model for each in self._won_by(name)] for name in self.pair}

    @property
    def winner(self) -> str | None:
        if not self.observations or not self.lead:
            return None
        ahead = self.pair[self.lead < 0]
        return ahead if self.p_holm < ALPHA or len(self.wins[ahead]) == len(self.observations) else None

    @property
    def gap(self) -> str:
        """The typical gap over all models, clear or not, such as `SHAP by 0.05`."""
        return f"{display_name(self.pair[self.lead < 0])} {self._margin(self.lead)}" if round(self.lead, 9) else "none"

    @property
    def verdict(self) -> str:
        if not self.observations:
            return "not measured"
        if self.winner:
            return self.gap
        ahead = [name for name, models in self.wins.items() if models]
        if len(ahead) == 1:
            return f"{self.clear_lead(ahead[0])} on {len(self.wins[ahead[0]])} of {len(self.observations)} models"
        return "depends on the model" if ahead else "can't tell"

    def clear_lead(self, name: str) -> str:
        """Describe an explainer's typical lead over the models on which it is clearly ahead."""
        return f"{display_name(name)} {self._margin(self._typical_lead(self._won_by(name)))}"

    def _typical_lead(self, found: Sequence[Observation]) -> float:
        leads = [each.lead for each in found]
        return mean(leads) if METRICS[self.metric].timed else median(leads)

    def _won_by(self, name: str) -> list[Observation]:
        return [each for each in self.observations if each.clear and self.pair[each.lead < 0] == name]

    def _margin(self, lead: float) -> str:
        if METRICS[self.metric].timed:
            return f"{math.exp(abs(lead)):,.1f}x faster"
        return f"by {abs(lead):.{2 if abs(lead) >= 0.01 else 3}f}"


def typical(metric: str, values: Sequence[float]) -> float:
    """Return the median, or for times the geometric mean, so that the ratio of two is the typical ratio."""
    return geometric_mean(max(value, 1e-9) for value in values) if METRICS[metric].timed else median(values)


def signed_rank_p(values: Sequence[float], centre: float) -> float:
    """Return the signed-rank test's p-value for the hypothesis that the values scatter around `centre`."""
    return signed_rank(values, [centre] * len(values)) if any(round(value - centre, 12) for value in values) else 1.0


def explainer_pairs(view: View) -> list[Pair]:
    return list(combinations(view.explainers, 2))


def compare_metrics(view: View, pair: Pair, *datasets: str) -> dict[str, PairedComparison]:
    """Compare two explainers in each metric, paired over the data sets' models."""
    found = [PairedComparison.of(metric, pair, observations(view, metric, pair, *datasets)) for metric in COMPARED]
    tested = [paired for paired in found if paired.observations]
    corrected = dict(zip((paired.metric for paired in tested), holm([paired.p for paired in tested]), strict=True))
    return {paired.metric: replace(paired, p_holm=corrected.get(paired.metric, 1.0)) for paired in found}


def paired_cells(view: View, metric: str, pair: Pair, *datasets: str) -> list[tuple[CellResult, CellResult]]:
    return [
        (first, second)
        for first in view.measured(metric, *datasets, explainer=pair[0])
        if (second := view.cell(metric, first["dataset"], first["model"], pair[1])) and has_score(second)
    ]


def observations(view: View, metric: str, pair: Pair, *datasets: str) -> list[Observation]:
    timed, found = METRICS[metric].timed, []
    for cells in paired_cells(view, metric, pair, *datasets):
        model, (first, second) = str(cells[0]["model"]), estimates(view, cells)
        if timed:
            found.append(observe_times(view, model, first, second))
        else:
            lead = (first.value - second.value) * (1 if METRICS[metric].better == "higher" else -1)
            found.append(_observe(model, first, second, lead, view.thresholds[metric]["noise"]))
    return found


def observe_times(view: View, model: str, first: Estimate, second: Estimate) -> Observation:
    """Either time may be off by the noise of seconds, so the floor allows for it twice."""
    lead = math.log(max(second.value, 1e-9) / max(first.value, 1e-9))
    return _observe(model, first, second, lead, 2 * math.log1p(view.thresholds["efficiency"]["seconds_noise"]))


def estimates(view: View, cells: Sequence[CellResult]) -> list[Estimate]:
    """Make cells of one metric comparable. Times are those at the largest row count that all of the cells timed."""
    if not METRICS[cells[0]["metric"]].timed:
        return [_estimate(view, cell) for cell in cells]
    rows = common_count(cells)
    rounds = [each["seconds_per_row"] for cell in cells for each in cell["detail"]["timings"] if each["rows"] == rows]
    return [Estimate(median(each), min(each), max(each)) for each in rounds]


def common_count(cells: Sequence[CellResult]) -> int:
    """Every cell times the first of the counts, and goes on as far as its budget allows."""
    return min(cell["detail"]["timings"][-1]["rows"] for cell in cells)


def _observe(model: str, first: Estimate, second: Estimate, lead: float, floor: float) -> Observation:
    apart = first.low > second.high or second.low > first.high
    return Observation(model, (first.value, second.value), lead, apart and abs(lead) > floor + 1e-9)


def _estimate(view: View, cell: CellResult) -> Estimate:
    """Widen the cell's interval where it is too narrow.

    A bootstrap over rows misses the variation between runs, and shrinks to a point for a share of 0 or 1.
    """
    value, settings = score(cell), view.results["settings"]
    bounds = [*(cell["interval"] or ()), value - Z * cell["spread"], value + Z * cell["spread"]]
    rows = {"robustness": settings["attacked_rows"], "completeness": settings["explained_rows"] * settings["runs"]}
    if cell["metric"] in rows:
        bounds += wilson(value, rows[cell["metric"]])
    return Estimate(value, min(bounds), max(bounds))


def wilson(share: float, rows: int) -> tuple[float, float]:
    """Return Wilson's 95% interval of a share."""
    centre, half = share + Z**2 / 2 / rows, Z * math.sqrt(share * (1 - share) / rows + (Z / 2 / rows) ** 2)
    return (centre - half) / (1 + Z**2 / rows), (centre + half) / (1 + Z**2 / rows)
