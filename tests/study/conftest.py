"""Small studies, run through the tests in benchmarks/ without a pytest session of their own."""

from dataclasses import replace

import pytest

from exai_bench.api import run_cells
from exai_bench.explainers import EXPLAINERS, Explainer
from exai_bench.options import Options
from exai_bench.study.run import Run
from exai_bench.study.settings import resolve
from exai_bench.study.study import Study


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def study(shared_cache, tmp_path, monkeypatch):
    """Runs options on `synthetic`; `settings` replaces any of those that they resolve to."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EXAI_DATA", raising=False)

    def run(settings=None, **options):
        usual = {"dataset": "synthetic", "model": "svm", "explainer": "shap", "metric": "sparsity", "baseline": "none"}
        options = Options(**{"cache": str(shared_cache), **usual, **options})
        chosen = replace(resolve(options), **settings or {})
        ledger = Run(Study(chosen), options, command="test")
        run_cells(ledger)
        if options.accept:
            ledger.accept()
        return ledger

    return run


@pytest.fixture(scope="session")
def tampered():
    """Makes an explainer from `shap` and a function of (its call, rows, classes)."""

    def make(fault):
        class Tampered(Explainer):
            algorithm = "tampered"

            def __init__(self, task):
                self.honest = EXPLAINERS["shap"](task)

            def __call__(self, X, classes):
                return fault(self.honest, X, classes)

        return Tampered

    return make
