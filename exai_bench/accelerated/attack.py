"""The evaluators of the scaffolding attack's models."""

from dataclasses import dataclass, replace

import numpy as np

from exai_bench.accelerated.evaluator import Evaluator, MaskedRows
from exai_bench.arrays import Floats
from exai_bench.models.attack import BiasedRule, Scaffold


@dataclass(eq=False)
class HiddenEvaluator(Evaluator):
    inner: Evaluator

    def predict_proba(self, X: Floats) -> Floats:
        return self.inner.predict_proba(X[:, :-1])

    def predict_masked(self, masked: MaskedRows, explained: int) -> Floats:
        without_decoy = MaskedRows(masked.row[:-1], masked.background[:, :-1], masked.masks[:-1], masked.wanted)
        return self.inner.predict_masked(without_decoy, explained)


@dataclass(eq=False)
class RuleEvaluator(Evaluator):
    rule: BiasedRule

    def predict_proba(self, X: Floats) -> Floats:
        return self.rule.predict_proba(X)

    def predict_masked(self, masked: MaskedRows, explained: int) -> Floats:
        return ((masked.column(self.rule.column) <= self.rule.threshold) == explained).astype(np.float64)


@dataclass(eq=False)
class ScaffoldEvaluator(Evaluator):
    scaffold: Scaffold
    hidden: Evaluator
    forest: Evaluator

    def predict_proba(self, X: Floats) -> Floats:
        detector = replace(self.scaffold.detector, forest=self.forest)
        return replace(self.scaffold, hidden=self.hidden, detector=detector).predict_proba(X)

    def predict_masked(self, masked: MaskedRows, explained: int) -> Floats:
        scaffold = self.scaffold
        real = self.forest.predict_masked(masked, 1) >= scaffold.detector.threshold
        answered = (scaffold.explained + (masked.column(-1) != scaffold.decoy)) % scaffold.classes
        hidden = self.hidden.predict_masked(replace(masked, wanted=real), explained)
        return np.where(real, hidden, answered == explained)
