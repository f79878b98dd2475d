"""Which of two explainers is better, by how much, or that the data can't tell.

On one model, an explainer is clearly ahead if the two intervals are apart and the gap exceeds the metric's noise floor.
Over several, it is better if it is clearly ahead on each, or by a signed-rank test with Holm's correction.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from exai_bench.metrics import CELL_METRICS, METRICS
from exai_bench.metrics.wilcoxon import ALPHA, holm, signed_rank
from exai_bench.report.view import View, has_score, score
from exai_bench.report.wording import proper
from exai_bench.study.results import CellResult

Z = 1.96
Rivals = tuple[str, str]


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Bout:
    """Two explainers on one data set and model."""

    model: str
    values: tuple[float, float]
    lead: float  # of the first, positive if it is the better: a difference, or for times the log of a ratio
    clear: bool


@dataclass(frozen=True)
class Duel:
    metric: str
    rivals: Rivals
    bouts: Sequence[Bout]
    p: float
    p_holm: float

    @classmethod
    def of(cls, metric: str, rivals: Rivals, bouts: Sequence[Bout]) -> "Duel":
        p = against([bout.lead for bout in bouts], 0)
        return cls(metric, rivals, bouts, p, p)

    @property
    def lead(self) -> float:
        return median(bout.lead for bout in self.bouts)

    @property
    def medians(self) -> list[float]:
        return [median(bout.values[side] for bout in self.bouts) for side in (0, 1)]

    @property
    def wins(self) -> dict[str, list[str]]:
        """The models on which each is clearly ahead."""
        return {name: [bout.model for bout in self._won_by(name)] for name in self.rivals}

    @property
    def winner(self) -> str | None:
        if not self.bouts or not self.lead:
            return None
        ahead = self.rivals[self.lead < 0]
        return ahead if self.p_holm < ALPHA or len(self.wins[ahead]) == len(self.bouts) else None

    @property
    def gap(self) -> str:
        """Such as `SHAP by 0.05`: the median over all models, clear or not."""
        return f"{proper(self.rivals[self.lead < 0])} {self._margin(self.lead)}" if round(self.lead, 9) else "none"

    @property
    def verdict(self) -> str:
        if not self.bouts:
            return "not measured"
        if self.winner:
            return self.gap
        ahead = [name for name, models in self.wins.items() if models]
        if len(ahead) == 1:
            return f"{self.clear_lead(ahead[0])} on {len(self.wins[ahead[0]])} of {len(self.bouts)} models"
        return "depends on the model" if ahead else "can't tell"

    def clear_lead(self, name: str) -> str:
        """Such as `SHAP by 0.05`: the median gap over the models on which it is clearly ahead."""
        return f"{proper(name)} {self._margin(median(bout.lead for bout in self._won_by(name)))}"

    def _won_by(self, name: str) -> list[Bout]:
        return [bout for bout in self.bouts if bout.clear and self.rivals[bout.lead < 0] == name]

    def _margin(self, lead: float) -> str:
        if METRICS[self.metric].timed:
            return f"{math.exp(abs(lead)):,.1f}x faster"
        return f"by {abs(lead):.{2 if abs(lead) >= 0.01 else 3}f}"


def against(values: Sequence[float], centre: float) -> float:
    """The signed-rank test's p-value for values that scatter around `centre`."""
    return signed_rank(values, [centre] * len(values)) if any(round(value - centre, 12) for value in values) else 1.0


def rivalries(view: View) -> list[Rivals]:
    """The first explainer, which is `shap` if it ran, against each of the others."""
    names = list(view.explainers)
    return [(names[0], other) for other in names[1:]]


def duels(view: View, rivals: Rivals, *datasets: str) -> dict[str, Duel]:
    """Per metric, paired over the data sets' models."""
    found = [Duel.of(metric, rivals, bouts(view, metric, rivals, *datasets)) for metric in CELL_METRICS]
    tested = [duel for duel in found if duel.bouts]
    corrected = dict(zip((duel.metric for duel in tested), holm([duel.p for duel in tested]), strict=True))
    return {duel.metric: replace(duel, p_holm=corrected.get(duel.metric, 1.0)) for duel in found}


def pairs(view: View, metric: str, rivals: Rivals, *datasets: str) -> list[tuple[CellResult, CellResult]]:
    return [
        (first, second)
        for first in view.measured(metric, *datasets, explainer=rivals[0])
        if (second := view.cell(metric, first["dataset"], first["model"], rivals[1])) and has_score(second)
    ]


def bouts(view: View, metric: str, rivals: Rivals, *datasets: str) -> list[Bout]:
    timed, found = METRICS[metric].timed, []
    for cells in pairs(view, metric, rivals, *datasets):
        model, (first, second) = str(cells[0]["model"]), estimates(view, cells)
        if timed:
            found.append(race(view, model, first, second))
        else:
            lead = (first.value - second.value) * (1 if METRICS[metric].better == "higher" else -1)
            found.append(_bout(model, first, second, lead, view.thresholds[metric]["noise"]))
    return found


def race(view: View, model: str, first: Estimate, second: Estimate) -> Bout:
    """Either time may be off by the noise of seconds, so the floor allows for it twice."""
    lead = math.log(max(second.value, 1e-9) / max(first.value, 1e-9))
    return _bout(model, first, second, lead, 2 * math.log1p(view.thresholds["efficiency"]["seconds_noise"]))


def estimates(view: View, cells: Sequence[CellResult]) -> list[Estimate]:
    """Of cells of one metric, so that they can be compared: times are those at the largest count that all timed."""
    if not METRICS[cells[0]["metric"]].timed:
        return [_estimate(view, cell) for cell in cells]
    rows = common_count(cells)
    rounds = [each["seconds_per_row"] for cell in cells for each in cell["detail"]["timings"] if each["rows"] == rows]
    return [Estimate(median(each), min(each), max(each)) for each in rounds]


def common_count(cells: Sequence[CellResult]) -> int:
    """Every cell times the first of the counts, and goes on as far as its budget allows."""
    return min(cell["detail"]["timings"][-1]["rows"] for cell in cells)


def _bout(model: str, first: Estimate, second: Estimate, lead: float, floor: float) -> Bout:
    apart = first.low > second.high or second.low > first.high
    return Bout(model, (first.value, second.value), lead, apart and abs(lead) > floor + 1e-9)


def _estimate(view: View, cell: CellResult) -> Estimate:
    """The cell's interval, widened where it is too sure of itself.

    A bootstrap over rows misses the spread between runs, and shrinks to a point for a share of 0 or 1.
    """
    value, settings = score(cell), view.results["settings"]
    bounds = [*(cell["interval"] or ()), value - Z * cell["spread"], value + Z * cell["spread"]]
    rows = {"robustness": settings["attacked_rows"], "completeness": settings["explained_rows"] * settings["runs"]}
    if cell["metric"] in rows:
        bounds += wilson(value, rows[cell["metric"]])
    return Estimate(value, min(bounds), max(bounds))


def wilson(share: float, rows: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    centre, half = share + Z**2 / 2 / rows, Z * math.sqrt(share * (1 - share) / rows + (Z / 2 / rows) ** 2)
    return (centre - half) / (1 + Z**2 / rows), (centre + half) / (1 + Z**2 / rows)
