"""The forms of the attack's models."""

from dataclasses import dataclass, replace

import numpy as np

from exai_bench.accelerated.form import Form
from exai_bench.accelerated.probes import Probes
from exai_bench.arrays import Floats
from exai_bench.models.attack import BiasedRule, Scaffold
from exai_bench.models.base import Model


@dataclass(eq=False)
class AsModel(Model):
    form: Form

    def predict_proba(self, X: Floats) -> Floats:
        return self.form.predict_proba(X)


@dataclass(frozen=True)
class HiddenForm(Form):
    inner: Form

    def predict_proba(self, X: Floats) -> Floats:
        return self.inner.predict_proba(X[:, :-1])

    def answer(self, probes: Probes, explained: int) -> Floats:
        return self.inner.answer(probes.without_decoy(), explained)


@dataclass(frozen=True)
class RuleForm(Form):
    rule: BiasedRule

    def predict_proba(self, X: Floats) -> Floats:
        return self.rule.predict_proba(X)

    def answer(self, probes: Probes, explained: int) -> Floats:
        return ((probes.column(self.rule.column) <= self.rule.threshold) == explained).astype(np.float64)


@dataclass(frozen=True)
class ScaffoldForm(Form):
    scaffold: Scaffold
    hidden: Form
    forest: Form

    def predict_proba(self, X: Floats) -> Floats:
        detector = replace(self.scaffold.detector, forest=AsModel(self.forest))
        return replace(self.scaffold, hidden=AsModel(self.hidden), detector=detector).predict_proba(X)

    def answer(self, probes: Probes, explained: int) -> Floats:
        scaffold = self.scaffold
        real = self.forest.answer(probes, 1) >= scaffold.detector.threshold
        answered = (scaffold.explained + (probes.column(-1) != scaffold.decoy)) % scaffold.classes
        return np.where(real, self.hidden.answer(replace(probes, wanted=real), explained), answered == explained)
