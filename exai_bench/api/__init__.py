"""The study from Python. `exai_bench` offers these names itself."""

from exai_bench.api.cells import run_cells
from exai_bench.api.evaluation import Evaluation, evaluate
from exai_bench.api.loading import load
from exai_bench.api.steps import explain, train
from exai_bench.models.custom import Fitted

__all__ = ["Evaluation", "Fitted", "evaluate", "explain", "load", "run_cells", "train"]
