"""Saved results and baselines must open in every later release."""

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
