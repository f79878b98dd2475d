"""A user's torch module."""

from copy import deepcopy
from typing import Any

import numpy as np

from exai_bench.arrays import Floats
from exai_bench.models.base import Units
from exai_bench.models.outputs import are_probabilities

DEEP_SHAP_LAYERS = ("Sequential", "Linear", "ReLU", "LeakyReLU", "ELU", "Tanh", "Sigmoid", "Dropout", "BatchNorm1d")


class CustomNetwork:
    """A copy of the module, in evaluation mode, with one output per class. `sample` shows what it returns."""

    def __init__(self, module: Any, sample: Floats) -> None:
        import torch

        self.module = deepcopy(module).cpu().eval()
        plain = _is_plain(self.module)
        if plain:  # in single precision, sums over unscaled features miss additivity
            self.module.double()
        floats = (each.dtype for each in self.module.parameters() if each.is_floating_point())
        self.dtype = next(floats, torch.float32)
        found = self.outputs(sample)
        columns = found.reshape(len(found), -1)
        # One output within 0 and 1 could be either, unless the last layer shows it.
        linear = plain and type(list(self.module.modules())[-1]) is torch.nn.Linear
        self.units: Units = "probability" if are_probabilities(columns) and not linear else "margin"
        self.suits_deep_shap = plain and self.units == "margin"
        if columns.shape[1] == 1:
            column = [torch.nn.Unflatten(0, (-1, 1))] if found.ndim == 1 else []
            self.module = torch.nn.Sequential(self.module, *column, self._two_classes()).eval()

    def tensor(self, X: Floats) -> Any:
        import torch

        return torch.tensor(X, dtype=self.dtype)

    def outputs(self, X: Floats) -> Floats:
        import torch

        with torch.no_grad():
            return self.module(self.tensor(X)).double().numpy()

    def predict_proba(self, X: Floats) -> Floats:
        from scipy.special import softmax

        with np.errstate(invalid="ignore"):
            return softmax(self.outputs(X), axis=-1) if self.units == "margin" else self.outputs(X)

    def _two_classes(self) -> Any:
        """A margin z becomes (-z/2, z/2), whose softmax is its sigmoid; a probability p becomes (1 - p, p)."""
        import torch

        slope, offset = (0.5, 0.0) if self.units == "margin" else (1.0, 1.0)
        layer = torch.nn.utils.skip_init(torch.nn.Linear, 1, 2, dtype=self.dtype)
        layer.weight.data, layer.bias.data = (
            self.tensor(np.array([[-slope], [slope]])),
            self.tensor(np.array([offset, 0])),
        )
        return layer


def _is_plain(module: Any) -> bool:
    """Deep SHAP sees only layers that it knows, each used once, and no function that a `forward` calls."""
    import torch

    known = [getattr(torch.nn, name) for name in DEEP_SHAP_LAYERS]
    layers = [layer for _, layer in module.named_modules(remove_duplicate=False)]
    return len(set(layers)) == len(layers) and all(
        type(layer) in known and not getattr(layer, "inplace", False) for layer in layers
    )
