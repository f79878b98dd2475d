"""The conclusions in the paper's order, each split into claims that a run can test."""

from collections.abc import Callable
from dataclasses import dataclass

from exai_bench.report.paper import findings, published
from exai_bench.report.paper.findings import Finding
from exai_bench.report.view import View


@dataclass(frozen=True)
class Conclusion:
    topic: str
    claims: dict[str, Callable[[View], Finding]]
    differences: str  # why the paper's figures and ours are not directly comparable
    figures: Callable[[], str] = lambda: "No figures on file."


CONCLUSIONS = (
    Conclusion(
        "Descriptive accuracy",
        {
            "SHAP has the better descriptive accuracy.": findings.shap_is_better("descriptive_accuracy"),
            "Accuracy drops clearly only on NSL-KDD.": findings.drops_only_on_nsl_kdd,
        },
        "The paper's accuracy is pooled over one-versus-rest problems, so that chance scores 0.755 on CICIDS-2017. "
        "It oversamples before splitting, keeps SIMARGL's identifiers, and removes other numbers of features. Here "
        "classes are not balanced, so naming the largest one can score high.",
        lambda: published.better_areas("descriptive_accuracy"),
    ),
    Conclusion(
        "Sparsity",
        {"SHAP is sparser.": findings.shap_is_better("sparsity")},
        "The paper's LIME explains class 1 while its SHAP sums over classes, and NSL-KDD has another formula.",
        lambda: published.better_areas("sparsity"),
    ),
    Conclusion(
        "Stability",
        {
            "The two are about equally stable.": findings.equally_stable,
            "Local stability exceeds global.": findings.local_exceeds_global,
        },
        "Some of the paper's LIME scripts fix their seed and the SHAP ones don't. On CICIDS-2017 and SIMARGL "
        "each run also trains its model anew. Here the model stays, and every run has its own seed and background.",
        published.more_stable,
    ),
    Conclusion(
        "Completeness",
        {"SHAP is more complete, on the forest.": findings.shap_is_more_complete},
        "The paper mostly tries nearly every feature, and shows LIME's models fewer features.",
    ),
    Conclusion(
        "Robustness",
        {
            "Both can be fooled.": findings.both_can_be_fooled,
            "Fooling LIME takes a slightly better detector.": findings.lime_needs_a_better_detector,
        },
        "The paper trains detectors on imitations of the probes, with copies on both sides of the holdout split. "
        "Here they learn from the explainer's own probes.",
    ),
    Conclusion(
        "Efficiency",
        {
            "SHAP is quicker with rf, lgbm and dnn.": findings.shap_is_quicker_with_its_own_algorithms,
            "SHAP is quicker for single rows.": findings.shap_is_quicker_for_one_row,
            "Otherwise LIME is quicker for many rows.": findings.lime_is_quicker_otherwise,
        },
        "Hardware, model sizes and row counts differ, and the paper's SHAP mostly takes the explained rows as its "
        "background.",
    ),
    Conclusion(
        "Common features",
        {"Their top features overlap little.": findings.top_features_overlap_little},
        "On CICIDS-2017 and SIMARGL, the paper's scripts give LIME's weights to the wrong features.",
    ),
    Conclusion(
        "The CNN",
        {
            "With the CNN, SHAP is about 30 times slower.": findings.shap_is_much_slower_on_the_cnn,
            "With the CNN, SHAP runs out of memory.": findings.shap_runs_out_of_memory_on_the_cnn,
        },
        "The paper's Deep SHAP has the whole training set as its background, and a larger network.",
    ),
    Conclusion(
        "Classifiers",
        {"Most pairs of classifiers differ significantly.": findings.most_models_differ},
        "The paper's folds are unshuffled, its p-values uncorrected, and the 18 with its DNN rest on NaN scores.",
        published.differing_models,
    ),
)
