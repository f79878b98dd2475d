import pytest


@pytest.mark.exai("common_features")
def test_common_features(cell):
    """Rankings of one data set share more top features than random ones would."""
    found = cell.measure()

    cell.expect("score", found.score, above=found.control)
    assert not cell.shortfalls
