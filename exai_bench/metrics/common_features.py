"""How many top features each pair of model × explainer shares."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.errors import InputError, NotApplicable
from exai_bench.metrics.ranking import in_top, top_count
from exai_bench.metrics.score import Score, mean_interval
from exai_bench.metrics.subject import Subject


@dataclass(frozen=True, kw_only=True)
class CommonFeatures(Score):
    """The score is the mean share of the top k that two members have in common."""

    members: list[str]  # "model explainer"
    k: int
    shared: list[list[int]]


def shared_counts(importances: Floats, k: int) -> Ints:
    top = in_top(importances, k).astype(np.int64)
    return top @ top.T


def measure(subject: Subject) -> CommonFeatures:
    importances = {}
    for model, with_model in subject.each_model().items():
        for explainer, member in with_model.each_explainer().items():
            with suppress(NotApplicable, InputError):  # its own cells say why
                importances[f"{model} {explainer}"] = member.importance()
    if len(importances) < 2:
        raise NotApplicable("it takes two rankings")
    features = len(subject.data.features)
    k = top_count(features)
    shared = shared_counts(np.array(list(importances.values())), k)
    shares = shared[np.triu_indices(len(shared), 1)] / k
    return CommonFeatures(
        score=float(shares.mean()),
        interval=mean_interval(shares),
        control=k / features,
        members=list(importances),
        k=k,
        shared=shared.tolist(),
    )
