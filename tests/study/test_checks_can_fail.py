import numpy as np
import pytest

from exai_bench.explainers.shap import TreeShap
from exai_bench.models import ModelSpec

FOUR = "descriptive_accuracy,sparsity,stability,completeness"


def verdicts(run):
    return [cell["verdict"] for cell in run.results["cells"]]


def test_shap_passes_where_random_fails(study):
    assert verdicts(study(metric=FOUR)) == ["passed"] * 4
    assert verdicts(study(metric=FOUR, explainer="random")) == ["failed"] * 4


@pytest.mark.parametrize(
    "values",
    [np.zeros(30), np.full(30, np.nan), 0.5 ** np.arange(30)],
    ids=["all zero", "not finite", "one fixed vector"],
)
def test_a_degenerate_explainer_earns_nothing(study, tampered, values):
    explainer = tampered(lambda honest, X, classes: np.tile(values, (len(X), 1)))
    cells = study({"explainers": {"fixed": explainer}}, metric=f"{FOUR},efficiency").results["cells"]

    assert [cell["verdict"] for cell in cells] == ["failed"] * 5
    assert all("degenerate" in cell["reason"] for cell in cells)
    assert [cell["score"] for cell in cells if cell["metric"] in ("completeness", "sparsity", "stability")] == [0] * 3


def test_an_explainer_that_sends_no_probes_is_not_attacked(study):
    (cell,) = study(metric="robustness", explainer="random").results["cells"]

    assert (cell["verdict"], cell["score"]) == ("skipped", None)
    assert "no probes" in cell["reason"]


def test_sums_that_miss_the_models_output_are_an_error(study, monkeypatch, tmp_path):
    honest = TreeShap.__call__
    monkeypatch.setattr(TreeShap, "__call__", lambda *call: honest(*call) * 1.1)
    (cell,) = study(model="lgbm", cache=str(tmp_path / "cache")).results["cells"]

    assert cell["verdict"] == "error"
    assert "miss additivity" in cell["reason"]


def test_a_model_that_learned_nothing_fails_its_own_test(study, model_of):
    constant = ModelSpec(
        name="constant", version=None, train=lambda data, seed: model_of(lambda X: np.eye(5)[np.zeros(len(X), int)])
    )
    (cell,) = study({"models": {"constant": constant}}, metric="classifier").results["analyses"]

    assert (cell["verdict"], cell["score"]) == ("failed", pytest.approx(0.2))


def test_an_explainer_that_ignores_the_model_fails_the_ground_truth(study, tampered):
    explainer = tampered(lambda honest, X, classes: X)
    run = study({"explainers": {"rows": explainer}}, metric="planted,exact_shapley,shuffled_labels")

    assert [cell["verdict"] for cell in run.results["analyses"]] == ["failed"] * 3


def test_a_cell_says_that_it_fell_back_to_a_library_that_changed(study, monkeypatch, tmp_path):
    from lime.explanation import Explanation

    honest = Explanation.as_map
    (before,) = study(explainer="lime").results["explanations"]
    doubled = lambda self: {label: [(i, 2 * w) for i, w in pairs] for label, pairs in honest(self).items()}  # noqa: E731
    monkeypatch.setattr(Explanation, "as_map", doubled)
    results = study(explainer="lime", cache=str(tmp_path / "cache")).results
    (cell,), (after,) = results["cells"], results["explanations"]

    assert (before["accelerated"], after["accelerated"]) == (True, False)
    assert "library" in cell["fallback"]
    assert after["importance"] == pytest.approx(2 * np.array(before["importance"]), rel=1e-3)


def test_a_rule_that_splits_the_background_in_half_is_still_exposed(study, dataset_of):
    """Both classes then get the very same values, which is right."""
    X = np.random.default_rng(0).random((20, 4))  # all 20 rows are the background, and the rule is at their median
    run = study({"datasets": {"table": dataset_of(X, np.arange(20) % 2)}}, metric="biased_rule")

    assert run.results["analyses"][0]["detail"]["unattacked"]["biased"][0] == 1
