"""Dataset -> Model."""

from collections.abc import Callable

from exai_bench.data.dataset import Dataset
from exai_bench.models import builtin, neural
from exai_bench.models.base import Model

Trainer = Callable[[Dataset, int], Model]  # data and seed

MODELS: dict[str, Trainer] = {
    "rf": builtin.rf,
    "ada": builtin.ada,
    "dnn": neural.dnn,
    "knn": builtin.knn,
    "lgbm": builtin.lgbm,
    "mlp": builtin.mlp,
    "svm": builtin.svm,
    "cnn": neural.cnn,
}

__all__ = ["MODELS", "Model", "Trainer"]
