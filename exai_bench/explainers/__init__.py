"""Model + rows -> Attributions."""

from dataclasses import replace

from exai_bench.arrays import Floats
from exai_bench.explainers.control import Random
from exai_bench.explainers.explainer import Attributions, Builder, Explainer, Task
from exai_bench.explainers.fast import accelerate
from exai_bench.explainers.fast.bins import shared_lime
from exai_bench.explainers.kernel_shap import DefaultKernelShap, KernelShap
from exai_bench.explainers.model_shap import DeepShap, TreeShap
from exai_bench.explainers.tabular_lime import DefaultLime, Lime


def shap(task: Task, kernel: Builder = KernelShap) -> Explainer:
    """The algorithm that suits the model."""
    inside = task.model.inside
    if inside is None:
        return kernel(task)
    return TreeShap(inside) if inside.algorithm == "tree" else DeepShap(inside, task)


EXPLAINERS: dict[str, Builder] = {
    "shap": shap,
    "lime": Lime,
    "kernel-shap": KernelShap,
    "shap-defaults": lambda task: shap(task, DefaultKernelShap),
    "lime-defaults": DefaultLime,
    "random": Random,
}
DEFAULT_EXPLAINERS = ["shap", "lime"]


def attribute(build: Builder, task: Task, X: Floats, *, stock: bool = False) -> Attributions:
    """Explain each row's predicted class; with `stock`, by the library's own calls only."""
    explainer = shared_lime(task) if build is Lime and not stock else build(task)
    classes = task.model.predict(X)
    values, fallback = (None, "") if stock else accelerate(explainer, X, classes)
    found = explainer.record(X, classes, explainer(X, classes) if values is None else values)
    return replace(found, accelerated=values is not None, fallback=fallback)


__all__ = ["DEFAULT_EXPLAINERS", "EXPLAINERS", "Attributions", "Builder", "Explainer", "Task", "attribute"]
