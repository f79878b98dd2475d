"""Training and explaining, one step at a time, as the study does it."""

import numpy as np
from numpy.typing import ArrayLike

from exai_bench.data import Dataset
from exai_bench.explainers import EXPLAINERS, Attributions, Task, attribute
from exai_bench.models import MODELS, Model
from exai_bench.profile import Profile
from exai_bench.seeds import derive
from exai_bench.study.settings import choose
from exai_bench.threads import one_thread


def train(model: str, data: Dataset, *, profile: str = "quick", seed: int = 0) -> Model:
    """Train a built-in model on the data's training rows."""
    Profile.named(profile)
    with one_thread():
        return choose("model", [model], MODELS)[model](data, seed)


def explain(
    explainer: str,
    model: Model,
    data: Dataset,
    X: ArrayLike,
    *,
    profile: str = "quick",
    seed: int = 0,
    stock: bool = False,
) -> Attributions:
    """Explain each row's predicted class, as the first run of a study with this seed does."""
    build = choose("explainer", [explainer], EXPLAINERS)[explainer]
    task = Task(model, data, Profile.named(profile), derive(seed, "run", 0))
    with one_thread():
        return attribute(build, task, np.atleast_2d(np.asarray(X, dtype=np.float64)), stock=stock)
