"""Dataset -> Model."""

from collections.abc import Callable

from exai_bench.data.dataset import Dataset
from exai_bench.models import networks, scaled, trees
from exai_bench.models.model import Model

Trainer = Callable[[Dataset, int], Model]  # data and seed

MODELS: dict[str, Trainer] = {
    "rf": trees.rf,
    "ada": trees.ada,
    "dnn": networks.dnn,
    "knn": scaled.knn,
    "lgbm": trees.lgbm,
    "mlp": scaled.mlp,
    "svm": scaled.svm,
    "cnn": networks.cnn,
}

__all__ = ["MODELS", "Model", "Trainer"]
