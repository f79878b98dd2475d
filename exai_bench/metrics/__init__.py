"""One file per metric: plain functions from arrays to a small typed record, and `measure`, which feeds them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from exai_bench.metrics import (
    biased_rule,
    classifier,
    common_features,
    completeness,
    descriptive_accuracy,
    efficiency,
    exact_shapley,
    planted,
    robustness,
    shuffled_labels,
    sparsity,
    stability,
    wilcoxon,
)
from exai_bench.metrics.score import Score


@dataclass(frozen=True)
class Metric:
    measure: Callable[..., Score]  # of a `Subject`
    better: Literal["higher", "lower"] | None
    question: str
    per_model: bool = True
    per_explainer: bool = True
    reads_explanations: bool = False  # the shared runs, so that their faults and drift are its own
    timed: bool = False  # never cached, and never run beside other work
    synthetic_only: bool = False


CELL_METRICS = {
    "descriptive_accuracy": Metric(
        descriptive_accuracy.measure,
        "lower",
        "How much accuracy is left when the top features are removed?",
        reads_explanations=True,
    ),
    "sparsity": Metric(sparsity.measure, "higher", "Do a few features carry the explanation?", reads_explanations=True),
    "stability": Metric(
        stability.measure, "higher", "Do repeated runs agree on the top features?", reads_explanations=True
    ),
    "efficiency": Metric(efficiency.measure, "lower", "How many seconds does the library take per row?", timed=True),
    "robustness": Metric(
        robustness.measure, "higher", "Does the top feature still show when an attacker hides the model?"
    ),
    "completeness": Metric(
        completeness.measure, "higher", "Does moving a row's top features change its class?", reads_explanations=True
    ),
}
ANALYSES = {
    "classifier": Metric(classifier.measure, "higher", "Has the model learned to classify?", per_explainer=False),
    "biased_rule": Metric(
        biased_rule.measure, "higher", "Does a one-feature rule still show when an attacker hides it?", per_model=False
    ),
    "wilcoxon": Metric(
        wilcoxon.measure, None, "Do the models differ in accuracy?", per_model=False, per_explainer=False
    ),
    "common_features": Metric(
        common_features.measure, None, "Do the rankings share top features?", per_model=False, per_explainer=False
    ),
    "planted": Metric(
        planted.measure, "higher", "Are the planted features found?", reads_explanations=True, synthetic_only=True
    ),
    "exact_shapley": Metric(exact_shapley.measure, "lower", "How far are the values from exact Shapley values?"),
    "shuffled_labels": Metric(
        shuffled_labels.measure,
        "lower",
        "How alike are explanations of a model trained on shuffled labels?",
        reads_explanations=True,
    ),
}
METRICS = CELL_METRICS | ANALYSES
