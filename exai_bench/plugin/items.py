"""Which cell a test is, and when and where it should run."""

import pytest

from exai_bench.metrics import METRICS
from exai_bench.study.settings import Key

SLOWEST_MODEL = "knn"


def key_of(item: pytest.Item) -> Key | None:
    key = item.callspec.params.get("cell") if hasattr(item, "callspec") else None
    return key if isinstance(key, Key) else None


def runs_late(item: pytest.Item) -> bool:
    """On the controller, after the workers: timings need a quiet machine, and common features need all rankings."""
    key = key_of(item)
    return key is not None and key.metric in METRICS and (METRICS[key.metric].timed or key.metric == "common_features")


def unit(item: pytest.Item) -> str:
    """Tests of one unit share explanations, so they go to one worker, and no other waits for its locks."""
    key = key_of(item)
    return key.id if key and (key.metric not in METRICS or METRICS[key.metric].reads_explanations) else item.nodeid


def work_order(item: pytest.Item) -> tuple[object, ...]:
    """Long units first, so that the run ends on short ones. Neighbours differ in data or model, so share no lock."""
    key = key_of(item)
    if key is None:
        return (False, False)
    shares_explanations = unit(item) == key.id
    return (
        runs_late(item),
        key.model not in (SLOWEST_MODEL, None),
        not shares_explanations,
        "" if shares_explanations else key.metric,
        "shap" not in (key.explainer or ""),
        key.explainer or "",
        key.model or "",
        key.dataset,
    )
