"""Random attributions: what any explainer must beat."""

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.explainers.base import Explainer, ExplainerSpec, Task
from exai_bench.seeds import generator


class Random(Explainer):
    algorithm = "random"
    units = "none"

    def __init__(self, task: Task) -> None:
        self.task = task

    def __call__(self, X: Floats, classes: Ints) -> Floats:
        return np.array([generator(self.task.row_seed(row), self.task.model.name).normal(size=len(row)) for row in X])


SPEC = ExplainerSpec(name="random", build=Random)
