"""Curves and areas of Arreche et al. (IEEE Access, 2024), from the authors' repository ogarreche/XAI_metrics."""

import pytest

from exai_bench.metrics.sparsity import THRESHOLDS
from exai_bench.metrics.stats import area

CICIDS_KS = [0, 5, 10, 20, 40, 70]
CURVES = {
    "accuracy CICIDS RF SHAP": (CICIDS_KS, [0.979, 0.969, 0.977, 0.971, 0.967, 0.875], 0.949),
    "accuracy CICIDS SVM LIME": (CICIDS_KS, [0.961, 0.827, 0.894, 0.907, 0.952, 0.961], 0.929),
    "accuracy SIMARGL ADA SHAP": ([0, 5, 10, 20], [0.763, 0.758, 0.636, 0.67], 0.690),
    "sparsity CICIDS RF SHAP": (THRESHOLDS, [n / 77 for n in (28, 53, 64, 68, 73, 74, 76, 76, 76, 76, 76)], 0.893),
    "sparsity CICIDS SVM LIME": (THRESHOLDS, [n / 77 for n in (1, 11, 31, 43, 51, 61, 67, 72, 74, 75, 76)], 0.679),
    "sparsity SIMARGL ADA SHAP": (THRESHOLDS, [n / 26 for n in (4, 14, 17, 22, 22, 23, 23, 24, 25, 25, 25)], 0.805),
}


@pytest.mark.parametrize(("x", "y", "published"), CURVES.values(), ids=CURVES)
def test_area_reproduces_the_paper(x, y, published):
    assert area(x, y) == pytest.approx(published, abs=0.002)
