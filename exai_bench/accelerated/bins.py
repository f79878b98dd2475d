"""LIME's set-up depends on the data alone, so the accelerated path does it once per data set."""

from copy import copy
from weakref import WeakKeyDictionary

from exai_bench.data.dataset import Dataset
from exai_bench.explainers.base import Task
from exai_bench.explainers.lime import Lime

_built: WeakKeyDictionary[Dataset, Lime] = WeakKeyDictionary()


def shared_lime(task: Task) -> Lime:
    if task.data not in _built:
        _built[task.data] = Lime(task)
        del _built[task.data].task  # or it would keep the data and the model alive
    explainer = copy(_built[task.data])
    explainer.task, explainer.probe_budget = task, task.profile.lime_samples
    return explainer
