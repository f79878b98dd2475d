"""Model + rows -> Attributions."""

from exai_bench.explainers.base import Attributions, Builder, Explainer, Task
from exai_bench.explainers.control import Random
from exai_bench.explainers.lime import DefaultLime, Lime
from exai_bench.explainers.shap import DeepShap, DefaultKernelShap, KernelShap, TreeShap


def suitable_shap(task: Task, kernel: Builder = KernelShap) -> Explainer:
    """The algorithm that suits the model."""
    internals = task.model.internals
    if internals is None:
        return kernel(task)
    return TreeShap(internals) if internals.algorithm == "tree" else DeepShap(internals, task)


EXPLAINERS: dict[str, Builder] = {
    "shap": suitable_shap,
    "lime": Lime,
    "kernel-shap": KernelShap,
    "shap-defaults": lambda task: suitable_shap(task, DefaultKernelShap),
    "lime-defaults": DefaultLime,
    "random": Random,
}
DEFAULT_EXPLAINERS = ["shap", "lime"]


__all__ = ["DEFAULT_EXPLAINERS", "EXPLAINERS", "Attributions", "Builder", "Explainer", "Task"]
