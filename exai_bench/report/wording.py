"""Phrases that several parts of the report share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from exai_bench.metrics import METRICS
from exai_bench.report.document import shown
from exai_bench.study.results import CellResult, Verdict

VERDICTS: tuple[str, ...] = get_args(Verdict)


def title(metric: str) -> str:
    return metric.replace("_", " ").capitalize().replace("shapley", "Shapley")


def meaning(metric: str) -> str:
    kind = METRICS[metric]
    return kind.question + (f" {kind.better.capitalize()} is better." if kind.better else "")


def proper(explainer: str) -> str:
    """An explainer's name in a sentence."""
    return explainer.upper() if explainer in ("shap", "lime") else explainer


def member(entry: Mapping[str, Any]) -> str:
    """Such as `rf shap`."""
    return " ".join(filter(None, (entry.get("model"), entry.get("explainer"))))


def span(interval: Sequence[float] | None) -> str:
    return " to ".join(map(shown, interval or ()))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def verdict_counts(cells: Sequence[CellResult]) -> str:
    counts = Counter[str](cell["verdict"] for cell in cells)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict]) or "no cell was run"
