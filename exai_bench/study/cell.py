"""One cell, as a test of its expected property sees it."""

import json
from dataclasses import asdict
from typing import Any, NotRequired, TypedDict

from exai_bench.errors import InputError, NotApplicable
from exai_bench.metrics import METRICS
from exai_bench.metrics.efficiency import Timer, stopwatch
from exai_bench.metrics.score import Interval, Score
from exai_bench.progress import step
from exai_bench.study import summaries
from exai_bench.study.results import CellResult, ExplanationResult, ModelResult, Verdict
from exai_bench.study.settings import Key
from exai_bench.study.study import Part, Study, Trace
from exai_bench.threads import one_thread


class Outcome(TypedDict):
    """All that a worker has to tell of a cell. Its verdict does not yet allow for a baseline."""

    cell: CellResult
    model: NotRequired[ModelResult]
    explanation: NotRequired[ExplanationResult]


class Cell(Part):
    def __init__(self, study: Study, key: Key, timer: Timer = stopwatch) -> None:
        super().__init__(study, key.dataset, key.model, key.explainer)
        self.key, self.timer = key, timer
        self.expected = self.settings.thresholds.get(key.metric, {})
        self.record: Score | None = None
        self.summaries: dict[str, Any] = {}

    def measure(self, metric: str | None = None) -> Any:
        """The record of this cell's metric, or of another on the same data, model and explainer."""
        name = metric or self.key.metric
        part, kind = Part(self.study, *self.key[1:]), METRICS[name]

        def measured() -> tuple[Score, Trace]:
            with one_thread():
                return kind.measure(part, *[self.timer] * kind.timed), part.trace

        with step(f"{name}[{self.key.id}]"):
            if self.key.model:
                self.summaries["model"] = summaries.of_model(part)
            if kind.reads_explanations:
                self.summaries["explanation"] = summaries.of_explanations(part)
            depends_on_selection = not (kind.per_model or kind.per_explainer)
            record, self.trace = measured() if kind.timed or depends_on_selection else part.once(name, measured)
        limit = self.settings.thresholds["explanations"]["additivity"]
        if not self.trace.additivity_gap <= limit:
            raise InputError(
                f"The attributions miss additivity: a row's sum is {self.trace.additivity_gap:.3g} away from the "
                f"model's own output, and the limit is {limit:g}."
            )
        self.record = record
        return record

    @property
    def degenerate(self) -> str:
        """Empty, unless too many of the measured explanations are degenerate."""
        share = self.summaries.get("explanation", vars(self.record))["degenerate"]
        if share <= (self.settings.thresholds["explanations"] | self.expected)["degenerate"]:
            return ""
        return (
            f"{share:.1%} of the explanations are degenerate: all zero, not finite, or the same for different classes."
        )

    def outcome(self, error: BaseException | None) -> Outcome:
        """`error` is what the cell's test raised."""
        if error is None and self.record:
            cell = result(self.key, "passed", "", self.record)
        elif isinstance(error, AssertionError) and self.record:
            cell = result(self.key, "failed", str(error).partition("\nassert")[0], self.record)
        elif isinstance(error, NotApplicable):
            cell = result(self.key, "skipped", str(error))
        else:
            cell = result(self.key, "error", str(error) if isinstance(error, InputError) else repr(error))
        cell["fallback"] = self.trace.fallback
        return json.loads(json.dumps({"cell": cell, **self.summaries}))  # only plain values travel between hosts


def result(key: Key, verdict: Verdict, reason: str, record: Score | None = None) -> CellResult:
    detail = asdict(record) if record else {}
    cell: CellResult = {
        "metric": key.metric,
        "dataset": key.dataset,
        "model": key.model,
        "explainer": key.explainer,
        "score": detail.pop("score", None),
        "interval": detail.pop("interval", None),
        "control": detail.pop("control", None),
        "spread": detail.pop("spread", 0.0),
        "watched": record.watched() if record else {},
        "verdict": verdict,
        "reason": reason,
        "fallback": "",
        "detail": detail,
    }
    if "members" in detail:
        cell["members"] = detail.pop("members")
    return cell


def short(name: str, figure: float, limit: float, interval: Interval | None = None) -> str:
    """The message for a figure on the wrong side of its limit."""
    if interval is None:
        return f"{name} is {figure:.3g}, against a limit of {limit:.3g}."
    low, high = interval
    outlook = "More rows could settle it" if low <= limit <= high else "More rows are unlikely to change that"
    return f"{name} is {figure:.3g} ({low:.3g} to {high:.3g}), against a limit of {limit:.3g}. {outlook}."
