"""Accelerated paths that give the libraries' numbers."""

from exai_bench.models.model import Model


def quickened(model: Model) -> Model:
    """The model with the fastest `predict_proba` that gives its own answers."""
    return model
