import pytest

from exai_bench.models import MODELS
from exai_bench.report.paired import compare_metrics, wilson
from exai_bench.report.view import View


def paired(results, metric):
    return compare_metrics(View(results), ("shap", "lime"), "nsl-kdd")[metric]


@pytest.mark.parametrize(
    ("metric", "score", "width", "verdict"),
    [
        ("sparsity", 0.7, 0.01, "SHAP by 0.20"),
        ("descriptive_accuracy", 0.7, 0.01, "LIME by 0.20"),  # lower is better
        ("sparsity", 0.7, 0.2, "can't tell"),  # the intervals overlap
        ("descriptive_accuracy", 0.525, 0.0, "can't tell"),  # apart, but under the noise floor
        ("robustness", 0.8, 0.0, "can't tell"),  # 16 against 10 of 20 rows
        ("robustness", 1.0, 0.0, "SHAP by 0.50"),
        ("efficiency", 0.05, 0.0, "SHAP 10.0x faster"),
        ("efficiency", 0.4, 0.0, "can't tell"),  # one round has no range, and clocks are noisy
    ],
)
def test_one_model_is_judged_by_its_intervals(results_of, rescore, metric, score, width, verdict):
    results = results_of(models=["rf"])
    rescore(results, metric, score, width, explainer="shap")
    assert paired(results, metric).verdict == verdict


def test_the_spread_between_runs_widens_an_interval(results_of, rescore, pick):
    results = results_of(models=["rf"])
    rescore(results, "stability", 0.7, 0, explainer="shap")
    pick(results, "stability", explainer="shap")[0]["spread"] = 0.1
    assert paired(results, "stability").verdict == "can't tell"


def test_leads_on_some_models_are_not_generalised(results_of, rescore):
    results = results_of(models=["rf", "svm", "knn"])
    rescore(results, "sparsity", 0.8, model="rf", explainer="shap")
    assert paired(results, "sparsity").verdict == "SHAP by 0.30 on 1 of 3 models"
    rescore(results, "sparsity", 0.8, model="knn", explainer="lime")
    assert paired(results, "sparsity").verdict == "depends on the model"
    assert paired(results, "sparsity").wins == {"shap": ["rf"], "lime": ["knn"]}


@pytest.mark.parametrize(("models", "winner"), [(8, "shap"), (7, None)])
def test_small_leads_count_if_they_survive_holms_correction(results_of, rescore, models, winner):
    results = results_of(models=list(MODELS)[:models])
    rescore(results, "sparsity", 0.55, 0.2, explainer="shap")
    found = paired(results, "sparsity")
    assert (found.p, found.p_holm, found.winner) == (2 / 2**models, 12 / 2**models, winner)


def test_times_are_compared_at_the_largest_count_that_both_timed(results_of, pick):
    results = results_of(models=["rf"])
    shap, lime = pick(results, "efficiency")
    shap["score"], shap["detail"]["timings"][1]["seconds_per_row"] = 0.01, [0.01]
    assert paired(results, "efficiency").verdict == "SHAP 50.0x faster"
    lime["detail"]["timings"].pop()
    assert paired(results, "efficiency").verdict == "can't tell"


def test_a_model_counts_only_if_both_explainers_have_a_score(results_of, pick, lose):
    results = results_of()
    lose(pick(results, "sparsity", model="rf", explainer="lime")[0], "error", "It raised.")
    assert [each.model for each in paired(results, "sparsity").observations] == ["svm"]


def test_wilsons_interval():
    assert wilson(1, 20) == pytest.approx((20 / (20 + 1.96**2), 1))
