"""The study from Python. `exai_bench` offers these names itself."""

from exai_bench.api.loading import load
from exai_bench.api.steps import explain, train

__all__ = ["explain", "load", "train"]
