import pytest

from exai_bench.study.cell import short


@pytest.mark.exai("common_features")
def test_common_features(cell):
    """Rankings of one data set share more top features than random ones would."""
    found = cell.measure()

    assert found.score > found.control, short("The share of top features in common", found.score, found.control)
