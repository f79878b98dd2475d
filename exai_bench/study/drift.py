"""Has a cell moved between two results files by more than noise, and what is to blame?"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np

from exai_bench.metrics import METRICS
from exai_bench.study.config import Thresholds
from exai_bench.study.results import CellResult, Results, all_cells, find

Cause = Literal["data", "model", "explainer"]
EVIDENCE = {
    "data": "the same source gave other rows",
    "model": "the data is the same, and the predictions differ",
    "explainer": "the data and the model's predictions are the same",
}
FEATURES_NAMED = 5


@dataclass(frozen=True)
class Move:
    name: str
    old: float
    new: float
    noise: float

    @property
    def beyond_noise(self) -> bool:
        return abs(self.new - self.old) > self.noise * (1 + 1e-6)

    def __str__(self) -> str:
        return f"{self.name} {self.old:.3g} -> {self.new:.3g} (noise {self.noise:.2g})"


@dataclass(frozen=True)
class Change:
    """How a cell differs. It has drifted if any figure or feature moved beyond its noise."""

    figures: list[Move]  # all that were compared
    features: list[Move]  # only those beyond noise, the furthest first
    cause: Cause
    packages: dict[str, tuple[str, str]]  # those whose version changed

    @property
    def drifted(self) -> bool:
        return bool(self.features) or any(move.beyond_noise for move in self.figures)

    def __str__(self) -> str:
        versions = ", ".join(f"{name} {old} -> {new}" for name, (old, new) in self.packages.items())
        shown = [move for move in self.figures if move.beyond_noise or move.name == "score"]
        lines = [
            f"Drift caused by the {self.cause}: {EVIDENCE[self.cause]}.",
            f"Changed packages: {versions or 'none'}.",
            f"Figures: {'; '.join(map(str, shown))}.",
        ]
        if self.features:
            named = "; ".join(map(str, self.features[:FEATURES_NAMED]))
            lines.append(f"Features that moved ({len(self.features)}): {named}.")
        return "\n".join(lines)


def mismatch(old: Results, new: Results, dataset: str | None = None) -> str:
    """Why the two can't be compared, at all or on a data set that both have; empty if they can."""
    before, after = ({"profile": each["profile"], "seed": each["seed"], **each["settings"]} for each in (old, new))
    if differing := [name for name in after if before.get(name) != after[name]]:
        return f"it has {differing[0]} {before.get(differing[0])}, and this run {after[differing[0]]}"
    if dataset:
        was, now = old["datasets"][dataset], new["datasets"][dataset]
        if was["fingerprint"] != now["fingerprint"] and not (now["source"] and was["source"] == now["source"]):
            return f"it was made from other {dataset} data"
    return ""


def changed_packages(old: dict[str, str], new: dict[str, str]) -> dict[str, tuple[str, str]]:
    return {name: (old[name], version) for name, version in new.items() if old.get(name, version) != version}


def counterpart(old: Results, new: Results, cell: CellResult) -> CellResult | None:
    """The old cell that measured the same thing as this one of `new`."""
    was = find(all_cells(old), cell)
    if was is None or was["verdict"] in ("error", "skipped") or mismatch(old, new, cell["dataset"]):
        return None
    return was if was.get("members") == cell.get("members") else None


@dataclass(frozen=True)
class Gauge:
    old: Results
    new: Results
    thresholds: Thresholds
    gate_seconds: bool = False

    def change(self, cell: CellResult) -> Change | None:
        """For a cell of `new`; nothing if either side has no measurement of it."""
        was = counterpart(self.old, self.new, cell)
        if was is None or not cell["watched"]:
            return None
        figures = self._figures(was, cell)
        features: list[Move] = []
        shift = self._prediction_shift(cell)
        if cell["metric"] == "classifier":
            figures.append(Move("change of predictions", 0, shift, self.thresholds["predictions"]["noise"]))
        if METRICS[cell["metric"]].reads_explanations:
            counts, features = self._attributions(cell)
            figures += counts

        cause: Cause = "explainer"
        if len({each["datasets"][cell["dataset"]]["fingerprint"] for each in (self.old, self.new)}) > 1:
            cause = "data"
        elif shift > self.thresholds["predictions"]["unchanged"] or cell["metric"] in ("classifier", "wilcoxon"):
            cause = "model"
        packages = changed_packages(self.old["packages"] | was.get("packages", {}), self.new["packages"])
        return Change(figures, features, cause, packages)

    def _standard_errors(self, per_cell: int = 1) -> float:
        """How many make a false alarm anywhere in the old file unlikely (Bonferroni)."""
        comparisons = len(all_cells(self.old)) * per_cell
        return NormalDist().inv_cdf(1 - self.thresholds["drift"]["alpha"] / 2 / comparisons)

    def _figures(self, was: CellResult, cell: CellResult) -> list[Move]:
        floors, old, new = self.thresholds[cell["metric"]], was["watched"], cell["watched"]
        spread = self._standard_errors() * was["spread"]
        if not METRICS[cell["metric"]].timed:
            return [Move(name, old[name], new[name], max(floors["noise"], spread)) for name in new if name in old]
        moves = [Move("rows sent", old["rows sent"], new["rows sent"], floors["noise"] * old["rows sent"])]
        if self.gate_seconds and "score" in old and self.old["machine"].get("id") == self.new["machine"]["id"]:
            noise = max(floors["seconds_noise"] * min(old["score"], new["score"]), spread)
            moves.append(Move("seconds per row", old["score"], new["score"], noise))
        return moves

    def _prediction_shift(self, cell: CellResult) -> float:
        """Of the cell's model; for an analysis across models, of the one that moved most."""
        across = not (cell["model"] or cell["explainer"])
        shifts = [
            np.sqrt(np.mean(np.subtract(model["predictions"], was["predictions"]) ** 2))
            for model in self.new["models"]
            if model["dataset"] == cell["dataset"] and (across or model["model"] == cell["model"])
            if (was := find(self.old["models"], model))
        ]
        return float(max(shifts, default=0))

    def _attributions(self, cell: CellResult) -> tuple[list[Move], list[Move]]:
        """The move in features per row, and the features that moved beyond noise."""
        was, now = find(self.old["explanations"], cell), find(self.new["explanations"], cell)
        names, old_names = (each["datasets"][cell["dataset"]]["features"] for each in (self.new, self.old))
        if was is None or now is None:
            return [], []
        if names != old_names:
            return [Move("changed features", 0, len(set(names) ^ set(old_names)) or len(names), 0)], []

        share = self.thresholds["explanations"]["noise"]
        floor, per_row = share * max(was["importance"]), self._standard_errors(3 * len(names)) * np.array(was["noise"])
        of_mean = np.maximum(floor, per_row / np.sqrt(was["rows"]))
        statistics = [
            ("importance", was["importance"], now["importance"], of_mean),
            ("mean", was["signed"], now["signed"], of_mean),
            ("row pattern", was["sketch"], now["sketch"], np.maximum(2 * floor, per_row)),
        ]
        features = []
        for index, name in enumerate(names):
            moves = (
                Move(f"{name}: {kind}", old[index], new[index], noise[index]) for kind, old, new, noise in statistics
            )
            features += [move for move in moves if move.beyond_noise][:1]
        features.sort(key=lambda move: -abs(move.new - move.old))
        used = was["features_per_row"]
        return [Move("features per row", used, now["features_per_row"], max(0.5, share * used))], features
