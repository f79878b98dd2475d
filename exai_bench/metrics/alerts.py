"""The alerts of a model, with all that is known of them before any explainer is asked."""

from dataclasses import dataclass

import numpy as np

from exai_bench.arrays import Bools, Floats, Ints
from exai_bench.data.dataset import Dataset
from exai_bench.data.sampling import ranks
from exai_bench.errors import NotApplicable
from exai_bench.explainers.lookup import Lookup
from exai_bench.metrics.context import Context
from exai_bench.metrics.ranking import ranked, top_reasons
from exai_bench.metrics.swaps import Swaps, as_sets, draw_references
from exai_bench.seeds import generator

FEWEST_ALERTS = 5
REFERENCE_POOL = 3_000  # training flows
REFERENCES = 16  # per alert; the search for the best features has half as many, and other ones
DRAWS = 4  # per alert, of random sets and of other alerts' sets
RESTS_ON = 0.8  # the share of a class's probability gap that makes one feature a shortcut


@dataclass(frozen=True)
class Shortcut:
    feature: str
    class_name: str
    share: float  # of the probability gap that swapping it removes, or its balanced accuracy by itself
    kind: str  # "model" if the model rests on it, and "data" if it separates the class by itself


@dataclass(frozen=True, eq=False)
class Alerts:
    """Test rows that the model flags, and the effects that an explainer's reasons for them are compared with."""

    rows: Ints
    classes: Ints
    references: Ints  # training rows, per alert
    random: Floats  # the effect of k random features, per alert
    best: Floats
    best_of_others: Floats  # the effect of the best features of other alerts of the class
    lookup: Floats
    shortcuts: list[Shortcut]


def choose(candidates: Ints, groups: Ints, count: int, sample: int) -> Ints:
    """Return at most `count` candidates, with the groups taking turns.

    Sample 0 has the first of each group. Each later sample has as many of the next ones, and wraps around.
    """
    turns = np.argsort(ranks(groups), kind="stable")[:count]
    chosen = np.empty(len(turns), dtype=np.int64)
    for group, size in zip(*np.unique(groups[turns], return_counts=True), strict=True):
        chosen[groups[turns] == group] = np.roll(candidates[groups == group], -sample * size)[:size]
    return chosen


def effect_of_others(swaps: Swaps, sets: Bools) -> Floats:
    """Return the mean effect on each alert of the sets of a few other alerts of its class."""
    effects = []
    for shift in range(DRAWS):
        lent = sets.copy()
        for label in np.unique(swaps.classes):
            members = swaps.classes == label
            lent[members] = np.roll(sets[members], 1 + shift % max(1, members.sum() - 1), axis=0)
        effects.append(swaps.effect(lent))
    return np.mean(effects, axis=0)


def members_by_name(names: np.ndarray) -> dict[str, Bools]:
    return {str(name): names == name for name in np.unique(names)}


def shortcuts(data: Dataset, swaps: Swaps, rows: Ints) -> list[Shortcut]:
    """Name the single features that the model rests on for a class, and those that separate one by themselves."""
    groups = members_by_name(np.array(data.classes)[swaps.classes])
    if data.by_test is not None:
        groups = members_by_name(np.array(data.by_test)[rows]) | groups
    found = []
    for name, members in groups.items():
        removed, gap = swaps.singles[0, members].mean(axis=0), swaps.gap[members].mean()
        if members.sum() >= FEWEST_ALERTS and removed.max() >= RESTS_ON * gap > 0:
            found.append(Shortcut(data.features[removed.argmax()], name, min(float(removed.max() / gap), 1), "model"))
    return found + [Shortcut(each.feature, each.class_name, each.score, "data") for each in data.separating]


def find_alerts(context: Context, preferred: Ints, *, top: int, count: int, sample: int) -> Alerts:
    """Choose alerts, as equal in number per class as they allow, and the `preferred` test rows first."""
    data, model = context.data, context.accelerated(context.model)
    predicted = model.predict(data.X_test)
    order = np.concatenate([preferred, generator(context.seed, "alerts").permutation(len(predicted))])
    order = order[np.sort(np.unique(order, return_index=True)[1])]
    candidates = order[predicted[order] != data.normal]
    if len(candidates) < FEWEST_ALERTS:
        raise NotApplicable(f"the model raises fewer than {FEWEST_ALERTS} alerts on the test rows")
    groups = predicted if data.by_test is None else np.unique(data.by_test, return_inverse=True)[1]
    rows = choose(candidates, groups[candidates], count, sample)

    X, classes, rng = data.X_test[rows], predicted[rows], generator(context.seed, "reference flows", sample)
    pool = rng.permutation(len(data.X_train))[:REFERENCE_POOL]
    pool_classes = model.predict(data.X_train[pool])
    references, searched = (
        pool[draw_references(classes, pool_classes, data.normal, size, rng)] for size in (REFERENCES, REFERENCES // 2)
    )
    swaps, search = (Swaps(model, X, classes, data.X_train[flows]) for flows in (references, searched))

    looked_up, features = Lookup(context.task())(X, classes), len(data.features)
    best = search.best_sets(top, hints=looked_up)
    random_sets = as_sets(ranked(np.zeros((DRAWS, *X.shape)), rng)[..., :top], features)
    return Alerts(
        rows=rows,
        classes=classes,
        references=references,
        random=np.mean([swaps.effect(sets) for sets in random_sets], axis=0),
        best=swaps.effect(best),
        best_of_others=effect_of_others(swaps, best),
        lookup=swaps.effect(as_sets(top_reasons(looked_up, top), features)),
        shortcuts=shortcuts(data, search, rows),
    )
