"""Saved results and baselines must open in every later release."""

import pandas as pd
import pytest

from exai_bench import report
from exai_bench.paths import FIXTURES
from exai_bench.study import results

PUBLISHED = FIXTURES.parent / "reports/published"


@pytest.mark.parametrize(("run", "profile", "cells"), [("standard", "standard", 288), ("full-nsl-kdd", "full", 96)])
def test_a_published_run_opens_whole_and_agrees_with_its_baseline(tmp_path, run, profile, cells):
    saved, baseline = results.read(PUBLISHED / run), results.read(FIXTURES / "baselines" / f"{profile}.json")
    _, drifted = report.compare(baseline, saved, tmp_path)

    assert len(saved["cells"]) == len(baseline["cells"]) == cells
    assert not drifted
    assert report.write(saved, tmp_path).stat().st_size < 10e6


def test_the_headline_figures_are_those_of_the_published_results():
    table = pd.read_csv(PUBLISHED / "reasons/results.csv")
    readme, page = (
        " ".join(path.read_text().split()) for path in (FIXTURES.parent / "README.md", PUBLISHED / "README.md")
    )

    def cells(metric, explainer):
        return table[(table.metric == metric) & (table.explainer == explainer)]

    def counted(metric, explainer, verdict):
        verdicts = cells(metric, explainer).verdict
        return f"{(verdicts == verdict).sum()} of {len(verdicts)}"

    shap, lime, ablation = (counted("reasons", name, "passed") for name in ("shap", "lime", "ablation"))
    assert f"pass in {shap} cells, and LIME's in {lime}. Plain ablation passes in {ablation}." in readme
    shap, lime = (counted("robustness", name, "known") for name in ("shap", "lime"))
    assert f"fools SHAP in {shap} cells, and LIME in {lime}." in readme
    for explainer in table.explainer.unique():
        row = f"| `{explainer}` |"
        for metric in ("reasons", "blinded_model", "planted_shortcut", "robustness"):
            medians = cells(metric, explainer).groupby("seed").score.median()
            row += (
                f" {medians.min():.2f}–{medians.max():.2f} ({(cells(metric, explainer).verdict == 'passed').sum()}) |"
            )
        assert row in page
