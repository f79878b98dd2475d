"""A fitted model from its file."""

from pathlib import Path
from typing import Any


def load(path: Path) -> Any:
    """All but LightGBM's and XGBoost's own formats are pickles, which run code as they load."""
    with path.open("rb") as file:
        start = file.read(5)
    if start.startswith(b"tree"):
        from lightgbm import Booster

        return Booster(model_file=path)
    if start.startswith(b"{"):
        import xgboost

        return xgboost.Booster(model_file=path)
    if start.startswith(b"PK") or path.suffix in (".pt", ".pth"):
        import torch

        return torch.load(path, map_location="cpu", weights_only=False)
    import joblib

    return joblib.load(path)
