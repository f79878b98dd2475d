"""The accelerated paths leave nothing behind."""

import gc
import subprocess
import sys
import weakref
from copy import copy
from dataclasses import replace

import numpy as np
import pytest

from exai_bench.accelerated import attribute, ready
from exai_bench.explainers import Task
from exai_bench.models import MODELS


@pytest.mark.parametrize("name", MODELS)
def test_a_row_gets_the_same_bits_in_any_batch(build, name, trained, small_data):
    task, X = Task(trained[name], small_data, 0), small_data.X_test[:5]
    together = attribute(build, task, X)
    assert together.accelerated
    assert np.array_equal(attribute(build, task, X[::-1]).values[::-1], together.values)
    assert np.array_equal(attribute(build, task, X[3:4]).values[0], together.values[3])


def test_the_global_generator_is_left_as_found(build, trained, small_data):
    np.random.seed(1)
    attribute(build, Task(copy(trained["svm"]), small_data, 777), small_data.X_test[:2])
    assert np.random.random() == np.random.RandomState(1).random()


def test_models_and_data_are_not_kept_alive(build, trained, small_data):
    task = Task(copy(trained["knn"]), replace(small_data), 0)
    assert attribute(build, task, small_data.X_test[:1]).accelerated
    references = weakref.ref(task.model), weakref.ref(task.data)
    del task
    gc.collect()
    assert [each() for each in references] == [None, None]


def test_importing_the_explainers_loads_no_heavy_library():
    code = "import sys, exai_bench.explainers; assert not {'numba', 'shap', 'sklearn', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_ready_explainer_gives_single_rows_the_same_bits_without_the_library(build, trained, small_data, monkeypatch):
    task, X = Task(trained["mlp"], small_data, 0), small_data.X_test[:3]
    together, explainer = attribute(build, task, X), ready(build, task)
    monkeypatch.setattr(type(explainer.explainer), "__call__", None)
    for row in range(len(X)):
        assert np.array_equal(explainer.values(X[[row]], together.classes[[row]])[0], together.values[row])
