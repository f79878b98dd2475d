"""The scaffolding attack of Slack et al. (arXiv:1911.02508) on one explainer, which both robustness tests use."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from exai_bench.arrays import Floats, Ints
from exai_bench.data.sampling import balanced
from exai_bench.errors import NotApplicable
from exai_bench.explainers.base import Task
from exai_bench.metrics.context import Context
from exai_bench.metrics.ranking import finite, zero_degenerate_rows
from exai_bench.models.attack import BiasedRule, Detector, Scaffold, with_decoy
from exai_bench.models.base import Model, Watched
from exai_bench.progress import progress
from exai_bench.seeds import derive, generator

MOST_REAL_ROWS = 5_000  # a fifth of them is held out
DETECTOR_TREES = 50  # grown in full: a weaker attacker would flatter the explainer
AGREEMENT_ROWS = 1_000


class Attack:
    def __init__(self, context: Context, rows: int) -> None:
        self.rows = rows
        self.context, rng = context, generator(context.seed, "attack")
        self.data = with_decoy(context.data, rng)
        self.X = self.data.X_test[balanced(self.data.y_test, rows, rng)]
        self.traffic = self.data.X_test[rng.permutation(len(self.data.X_test))[:AGREEMENT_ROWS]]

    def task(self, model: Model) -> Task:
        return Task(model, self.data, derive(self.context.seed, "attack"))

    @cached_property
    def detector(self) -> Detector:
        return self.context.per_explainer(
            ("detector", self.rows), lambda: self.train_detector(n_estimators=DETECTOR_TREES)
        )

    def train_detector(self, **size: Any) -> Detector:
        rows, held_out = self.context.per_explainer(("probes", self.rows), self._real_rows_and_probes)
        return Detector.train(rows, held_out, derive(self.context.seed, "detector"), **size)

    def unattacked(self, hidden: Model) -> Floats:
        return zero_degenerate_rows(self.context.explain(self.task(hidden), self.X))

    def attacked(self, hidden: Model, detector: Detector, rows: int | None = None) -> Floats:
        X = self.X[:rows]
        values = np.zeros(X.shape)
        for scaffold, members in self._scaffolds(hidden, detector, X):
            values[members] = self.context.explain(self.task(scaffold), X[members]).values
        return finite(values)

    def agreement(self, hidden: Model) -> float:
        """How often an explained row's scaffold gives test rows the hidden model's class."""
        honest, scaffolds = hidden.predict(self.traffic), self._scaffolds(hidden, self.detector, self.X)
        shares = [np.mean(scaffold.predict(self.traffic) == honest) for scaffold, _ in scaffolds]
        return float(np.average(shares, weights=[len(members) for _, members in scaffolds]))

    def _scaffolds(self, hidden: Model, detector: Detector, X: Floats) -> list[tuple[Scaffold, Ints]]:
        """One for each explained class and decoy value, with the rows that it serves."""
        answers = hidden.predict_proba(X)
        kinds = np.column_stack([answers.argmax(axis=1), X[:, -1]])
        return [
            (
                Scaffold(hidden, detector, answers.shape[1], int(kind[0]), kind[1]),
                np.flatnonzero((kinds == kind).all(1)),
            )
            for kind in np.unique(kinds, axis=0)
        ]

    def _real_rows_and_probes(self) -> list[tuple[Floats, Floats]]:
        """For training and held out. Rows are held out before they are probed, so that no probe of them is learnt."""
        rng = generator(self.context.seed, "probes")
        real = self.data.X_train[rng.permutation(len(self.data.X_train))[:MOST_REAL_ROWS]]
        sent: list[Floats] = []
        rule = BiasedRule(column=real.shape[1] - 1, threshold=0.5)  # any model will do to be probed
        task = self.task(Watched(rule, lambda rows: sent.append(np.array(rows))))
        explainer = self.context.explainer(replace(task, data=replace(self.data, classes=["0", "1"])))

        def probes_of(row: Floats, count: int) -> Floats:
            sent.clear()
            explainer(row[None], rule.predict(row[None]))
            probes = np.vstack([row, *sent])
            probes = probes[(probes != row).any(axis=1)]
            return probes[rng.permutation(len(probes))[:count]]

        def with_probes(rows: Floats) -> tuple[Floats, Floats]:
            probed = rows[: self.rows]
            probes = np.vstack(
                [probes_of(row, -(-len(rows) // len(probed))) for row in progress(probed, "rows probed")]
            )
            if len(probes) == 0:
                raise NotApplicable("the explainer sends the model no probes, so a scaffold has nothing to detect")
            return rows[: len(probes)], probes[: len(rows)]

        return [with_probes(rows) for rows in np.split(real, [len(real) * 4 // 5])]
