"""The models that wrap another are accelerated, part by part."""

from dataclasses import replace

import numpy as np
import pytest

from exai_bench.accelerated import attribute
from exai_bench.accelerated.dispatch import evaluator_of
from exai_bench.explainers import Task
from exai_bench.explainers.lime import Lime
from exai_bench.explainers.shap import KernelShap
from exai_bench.models import MODELS
from exai_bench.models.altered import Blinded, WithShortcut
from exai_bench.models.attack import BiasedRule, Detector, Examples, Hidden, Scaffold, with_decoy


@pytest.fixture(scope="module")
def data(small_data):
    return with_decoy(small_data, np.random.default_rng(0))


def detector_for(data, train, **size):
    """Trained against shuffled columns, so that it passes some perturbed rows and stops others."""
    real, fake = data.X_train, np.random.default_rng(0).permuted(data.X_train, axis=0)
    detector = train(Examples(real[:400], fake[:400]), Examples(real[400:], fake[400:]), 0, **size)
    return replace(detector, threshold=float(np.median(detector.classifier.predict_proba(fake[400:])[:, 1])) - 1e-9)


@pytest.fixture(scope="module")
def detector(data):
    return detector_for(data, Detector.boosted)


def assert_same_answers(model, X):
    np.testing.assert_allclose(evaluator_of(model).predict_proba(X), model.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_a_hidden_model(build, name, trained, data, detector, assert_same_both_ways):
    hidden = Hidden(trained[name])
    for model in hidden, Scaffold(hidden, detector, len(data.classes)):
        assert_same_both_ways(build, Task(model, data, 0), data.X_test[:2])
        assert_same_answers(model, data.X_test)


@pytest.mark.parametrize("name", ["lgbm", "knn", "mlp"])
def test_an_altered_model(build, name, trained, small_data, assert_same_both_ways):
    columns = np.array([small_data.features.index(name) for name in ("syn_count", "bytes_out")])
    medians = np.median(small_data.X_train[:, columns], axis=0)
    for model in (
        Blinded(trained[name], columns, medians, retrained=False),
        WithShortcut(trained[name], columns, medians, 1),
    ):
        assert_same_both_ways(build, Task(model, small_data, 0), small_data.X_test[:3])
        assert_same_answers(model, small_data.X_test)


@pytest.mark.parametrize(("trees", "depth"), [(1, 1), (3, 4), (8, None)])
def test_the_biased_rule(build, trees, depth, data, assert_same_both_ways):
    rule, detector = BiasedRule.of(data), detector_for(data, Detector.forest, n_estimators=trees, max_depth=depth)
    for model in rule, Scaffold(rule, detector, 2):
        assert_same_both_ways(build, Task(model, data, 0), data.X_test[:3])


@pytest.mark.parametrize("name", ["knn", "mlp", "dnn"])
def test_a_detector_that_passes_nothing(name, trained, data, detector, kernel_shap, assert_same_both_ways):
    model = Scaffold(Hidden(trained[name]), replace(detector, threshold=2.0), len(data.classes))
    assert_same_both_ways(kernel_shap, Task(model, data, 0), data.X_test[:1])


def test_scaffolds_of_the_same_parts_share_one_check(build, trained, data, detector, monkeypatch):
    def explain():
        model = Scaffold(Hidden(trained["svm"]), detector, len(data.classes))
        return attribute(build, Task(model, data, 0), data.X_test[:1])

    explain()
    for library_path in KernelShap, Lime:
        monkeypatch.setattr(library_path, "__call__", None)
    assert explain().accelerated
