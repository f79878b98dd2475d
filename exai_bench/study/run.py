"""A run's ledger: takes the cells' outcomes, gives each its verdict, and keeps the results."""

import time
from bisect import bisect_left
from collections.abc import Collection
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from exai_bench.errors import InputError
from exai_bench.explainers import DEFAULT_EXPLAINERS, EXPLAINERS
from exai_bench.metrics import CELL_METRICS, METRICS
from exai_bench.options import Options
from exai_bench.study import baseline, environment, results, summaries
from exai_bench.study.cell import Outcome
from exai_bench.study.drift import Gauge, counterpart, mismatch
from exai_bench.study.results import CellResult, Results, all_cells, axes, find
from exai_bench.study.settings import Key
from exai_bench.study.study import Study

HOW_TO_ACCEPT = "If that is as it should be, record it with --exai-accept (exai-bench run --accept)."
SAVE_EVERY = 5  # seconds


class Run:
    def __init__(self, study: Study, options: Options, *, command: str, workers: int = 0) -> None:
        self.study, self.options, self.saved = study, options, 0.0
        self.out: Path | None = None  # once set, the results so far are kept there as the run goes
        settings = study.settings
        self.results: Results = {
            "format": results.FORMAT,
            "complete": False,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "command": command,
            "profile": settings.profile.name,
            "seed": settings.seed,
            "settings": {name: value for name, value in asdict(settings.profile).items() if name != "name"},
            "stock": settings.stock,
            "thresholds": {name: dict(table) for name, table in settings.thresholds.items()},
            "packages": environment.packages(),
            "machine": environment.machine(workers),
            "notices": list(settings.notices),
            "datasets": {name: summaries.of_dataset(data) for name, data in study.datasets.items()},
            "models": [],
            "explanations": [],
            "cells": [],
            "analyses": [],
        }
        self.named = Path(options.baseline) if options.baseline not in (None, "none") else None
        self.accept_to = self.named or baseline.default_path(settings.project / "fixtures", self.results)
        self.baselines = self._baselines()

    def record(self, outcome: Outcome) -> CellResult:
        cell = outcome["cell"]
        if model := outcome.get("model"):
            _put(self.results["models"], model)
        if found := outcome.get("explanation"):
            _put(self.results["explanations"], found)
            self.study.importances[found["dataset"], found["model"], found["explainer"]] = np.array(found["importance"])
        self._judge(cell)
        _put(self.results["cells" if cell["metric"] in CELL_METRICS else "analyses"], cell)
        if time.monotonic() - self.saved > SAVE_EVERY:
            self.save()
        return cell

    def save(self) -> None:
        if self.out:
            results.write(self.results, self.out / "results.json")
            self.saved = time.monotonic()

    def accept(self) -> Path:
        baseline.accept(self.results, self.accept_to, seconds=self.options.gate_seconds)
        return self.accept_to

    def missing(self, metrics: Collection[str]) -> list[Key]:
        """The baselines' cells of these metrics that no option left out, and that have no result all the same."""
        keys = (
            Key(cell["metric"], cell["dataset"], cell["model"], cell["explainer"])
            for old in self.baselines
            for cell in all_cells(old)
            if cell["metric"] in metrics and cell["watched"] and not find(all_cells(self.results), cell)
            if self._should_have_run(old, cell)
        )
        return list(dict.fromkeys(keys))

    def _should_have_run(self, old: Results, cell: CellResult) -> bool:
        settings, options, explainer = self.study.settings, self.options, cell["explainer"]
        if cell["dataset"] in settings.datasets:
            has_data = not mismatch(old, self.results, cell["dataset"])
        else:  # the default baselines also cover data that a user may not have
            has_data = bool(self.named) and not options.dataset
        on_request = explainer in EXPLAINERS and explainer not in DEFAULT_EXPLAINERS
        return (
            has_data
            and (cell["model"] in (None, *settings.models) or not options.model)
            and (explainer in (None, *settings.explainers) or not (options.explainer or on_request))
        )

    def _baselines(self) -> list[Results]:
        if self.options.accept:
            if self.options.baseline == "none":
                raise InputError(
                    "A run can't be accepted into the baseline `none`. Name a file, or leave the option out."
                )
            baseline.to_extend(self.accept_to, self.results)  # refuse now rather than after the work
            return []
        if self.options.baseline == "none":
            return []
        notices: list[str] = []
        if self.named:
            found = [baseline.named(self.named, self.results)]
        else:
            found, notices = baseline.defaults(self.study.settings.project, self.results)
        if self.options.gate_seconds and all(
            old["machine"].get("id") != self.results["machine"]["id"] for old in found
        ):
            notices.append("Seconds are not gated: no baseline holds seconds from this machine.")
        self.results["notices"] += notices
        return found

    def _judge(self, cell: CellResult) -> None:
        """Turn what the cell's test found into the verdict, given the first baseline that has the cell."""
        old = next((old for old in self.baselines if counterpart(old, self.results, cell)), None)
        gauge = old and Gauge(old, self.results, self.study.settings.thresholds, self.options.gate_seconds)
        change = gauge.change(cell) if gauge else None
        if change and change.drifted:
            cell["verdict"], cell["reason"] = (
                "drifted",
                "\n".join(filter(None, [str(change), cell["reason"], HOW_TO_ACCEPT])),
            )
        elif old and cell["verdict"] == "skipped":
            cell["verdict"] = "drifted"
            cell["reason"] = f"The baseline has this cell, and it did not run: {cell['reason']}."
        elif cell["verdict"] == "failed" and (self.options.accept or (old and self._was_accepted(old, cell))):
            cell["verdict"] = "known"
        elif cell["verdict"] == "failed":
            cell["reason"] += f"\n{HOW_TO_ACCEPT}"

    def _was_accepted(self, old: Results, cell: CellResult) -> bool:
        """For a shortfall within noise of `old`: did that fall short too, or only scrape past the same limits?

        Memory and seconds are not held to a baseline, so being within its noise says nothing of them.
        """
        was, metric = counterpart(old, self.results, cell), cell["metric"]
        same_limits = all(
            old["thresholds"].get(name) == self.results["thresholds"][name] for name in (metric, "explanations")
        )
        return (was is not None and was["verdict"] == "known") or (same_limits and not METRICS[metric].timed)


def _put(entries: list[Any], entry: Any) -> None:
    """Keeps the list sorted, so that it doesn't depend on which worker was first."""
    place = bisect_left(entries, axes(entry), key=axes)
    entries[place : place + (place < len(entries) and axes(entries[place]) == axes(entry))] = [entry]
