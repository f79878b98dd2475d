import numpy as np
import pytest

import exai_bench as xb
from exai_bench.metrics import METRICS


@pytest.fixture(scope="module")
def model(data):
    return xb.train("svm", data)


def occlusion(model, dataset, X, classes, rng):
    fill = dataset.X_train[rng.integers(len(dataset.X_train))]
    probes = np.where(np.eye(X.shape[1]), fill, X)
    return model.predict_proba(X)[:, classes] - model.predict_proba(probes)[:, classes].T


def verdicts(evaluation):
    return {(row.metric, row.explainer): row.verdict for row in evaluation.to_frame().itertuples()}


def test_a_row_does_not_depend_on_its_batch_even_with_the_global_generator(model, data):
    def noisy(model, dataset, X, classes, rng):
        return rng.normal(size=X.shape) + np.random.normal(size=X.shape)

    before = np.random.get_state()[1].copy()
    forwards, backwards = (xb.explain(noisy, model, data, X).values for X in (data.X_test[:3], data.X_test[2::-1]))

    assert (forwards == backwards[::-1]).all()
    assert (forwards[0] != forwards[1]).all()
    assert (np.random.get_state()[1] == before).all()


def test_an_explainer_cannot_change_our_arrays(model, data):
    def scribbles(model, dataset, X, classes, rng):
        X[:], classes[:] = 1, 0
        dataset.features.reverse()
        with pytest.raises(ValueError, match="read-only"):
            dataset.X_train[:] = 0
        return X

    rows, features = data.X_test.copy(), list(data.features)
    found = xb.explain(scribbles, model, data, data.X_test[:9])

    assert (data.X_test == rows).all()
    assert data.features == features
    assert (found.classes == model.predict(rows[:9])).all()


def test_a_function_goes_through_every_metric(model, data, evaluate):
    found = verdicts(evaluate(model, data, [occlusion], metrics=()))

    own = {metric: verdict for (metric, explainer), verdict in found.items() if explainer == "occlusion"}
    assert own.keys() == {name for name, spec in METRICS.items() if spec.per_explainer and not spec.synthetic_only}
    del own["planted_shortcut"]  # it is skipped, as this model doesn't learn the shortcut from so few rows
    assert set(own.values()) <= {"passed", "failed"}


def test_one_that_needs_the_insides_is_skipped_under_attack(data, evaluate):
    model = xb.train("rf", data)
    explainers = {
        "estimator": lambda model, dataset, X, *_: model.estimator.feature_importances_ * X,
        "closure": lambda _, dataset, X, *__: model.estimator.feature_importances_ * X,
    }
    found = verdicts(evaluate(model, data, explainers, metrics=["robustness", "efficiency"]))

    for name in explainers:
        assert [found[metric, name] for metric in ("robustness", "biased_rule", "efficiency")] == [
            "skipped",
            "skipped",
            "passed",
        ]


@pytest.mark.parametrize(
    ("faulty", "verdict", "cause"),
    [
        (lambda model, dataset, X, *_: X[:, 1:], "error", "returned the shape (1, "),
        (lambda *_: None, "error", "returned None"),
        (lambda *_: {}["weights"], "error", "raised: KeyError: 'weights' (test_explainers.py, line"),
        (lambda X: X, "error", "takes 1 positional argument"),
        (lambda model, dataset, X, *_: X * np.nan, "failed", "not finite"),
    ],
)
def test_a_faulty_one_costs_only_its_own_cells(model, data, evaluate, faulty, verdict, cause):
    explainers = {"faulty": faulty, "sound": occlusion, "random": "random"}
    table = evaluate(model, data, explainers, metrics=["stability", "common_features"]).to_frame()
    own = table[table.explainer == "faulty"].iloc[0]

    assert own.verdict == verdict
    assert cause in own.reason
    assert table[table.explainer != "faulty"].score.notna().all()


def test_a_built_in_name_is_never_shadowed(model, data, evaluate):
    def shap(*arguments):
        return occlusion(*arguments)

    assert set(evaluate(model, data, [shap, shap]).to_frame().explainer) == {"my-shap", "my-shap-2"}
    with pytest.raises(xb.InputError, match="built-in name"):
        evaluate(model, data, {"lime": shap})
