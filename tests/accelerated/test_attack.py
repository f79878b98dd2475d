"""The attack's models are accelerated, part by part."""

import numpy as np
import pytest

from exai_bench.accelerated import accelerated, attribute
from exai_bench.explainers import KernelShap, Lime, Task
from exai_bench.models import MODELS
from exai_bench.models.attack import BiasedRule, Detector, Hidden, Scaffold, with_decoy

each_explainer = pytest.mark.parametrize("build", [KernelShap, Lime])


@pytest.fixture(scope="module")
def data(small_data):
    return with_decoy(small_data, np.random.default_rng(0))


def detector_for(data, **size):
    """Trained against shuffled columns, so that it passes some probes and stops others."""
    real, fake = data.X_train, np.random.default_rng(0).permuted(data.X_train, axis=0)
    detector = Detector.train((real[:400], fake[:400]), (real[400:], fake[400:]), 0, **size)
    detector.threshold = float(np.median(detector.forest.predict_proba(fake[400:])[:, 1])) - 1e-9
    return detector


@pytest.fixture(scope="module")
def detector(data):
    return detector_for(data, n_estimators=10, max_leaf_nodes=64)


@each_explainer
@pytest.mark.parametrize("name", MODELS)
def test_a_hidden_model(build, name, trained, data, detector, lean_profile, assert_same_both_ways):
    hidden = Hidden(trained[name])
    for model in hidden, Scaffold(hidden, detector, len(data.classes), 4, 1.0):
        assert_same_both_ways(build, Task(model, data, lean_profile, 0), data.X_test[:2])
        np.testing.assert_allclose(
            accelerated(model).evaluator.predict_proba(data.X_test), model.predict_proba(data.X_test), atol=1e-12
        )


@each_explainer
@pytest.mark.parametrize(("trees", "depth"), [(1, 1), (3, 4), (8, None)])
def test_the_biased_rule(build, trees, depth, data, lean_profile, assert_same_both_ways):
    rule = BiasedRule.of(data)
    for model in rule, Scaffold(rule, detector_for(data, n_estimators=trees, max_depth=depth), 2, 0, 0.0):
        assert_same_both_ways(build, Task(model, data, lean_profile, 0), data.X_test[:3])


@pytest.mark.parametrize("name", ["knn", "mlp", "dnn"])
def test_a_detector_that_passes_nothing(name, trained, data, detector, lean_profile, assert_same_both_ways):
    model = Scaffold(Hidden(trained[name]), Detector(detector.forest, 2.0, 1.0), len(data.classes), 0, 0.0)
    assert_same_both_ways(KernelShap, Task(model, data, lean_profile, 0), data.X_test[:1])


@each_explainer
def test_scaffolds_of_the_same_parts_share_one_check(build, trained, data, detector, lean_profile, monkeypatch):
    def explain(explained):
        model = Scaffold(Hidden(trained["svm"]), detector, len(data.classes), explained, 0.0)
        return attribute(build, Task(model, data, lean_profile, 0), data.X_test[:1])

    explain(0)
    monkeypatch.setattr(build, "__call__", None)
    assert explain(1).accelerated


@each_explainer
def test_an_unknown_hidden_model_uses_the_library(build, trained, model_of, data, detector, lean_profile):
    model = Scaffold(Hidden(model_of(trained["svm"].predict_proba)), detector, len(data.classes), 0, 0.0)
    found = attribute(build, Task(model, data, lean_profile, 0), data.X_test[:1])
    assert (found.accelerated, found.fallback) == (False, "")
