"""A model that answers through its form."""

import numpy as np

from exai_bench.accelerated.checks import ROUNDING, once
from exai_bench.accelerated.form import Form
from exai_bench.arrays import Floats
from exai_bench.models.base import Model

CHECKED_ROWS = 128


class Quickened(Model):
    """The first sizeable batch is compared with the model's own answers; if they differ, the model answers for good."""

    def __init__(self, model: Model, form: Form) -> None:
        self.name, self.internals, self.model, self.form = model.name, model.internals, model, form

    def predict_proba(self, X: Floats) -> Floats:
        question = "probabilities", X.shape[1:], len(X) >= CHECKED_ROWS  # a few rows vouch only for small batches
        if not len(X) or not np.isfinite(X).all() or once(self.model, question, lambda: self._check(X)):
            return self.model.predict_proba(X)
        return self.form.predict_proba(X)

    def _check(self, X: Floats) -> str:
        rows = X[:: max(1, len(X) // CHECKED_ROWS)]
        theirs = self.model.predict_proba(rows)
        try:
            return "" if np.abs(self.form.predict_proba(rows) - theirs).max() <= ROUNDING else "differs"
        except Exception as error:
            return repr(error)
