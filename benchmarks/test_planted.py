import pytest

from exai_bench.study.cell import short


@pytest.mark.exai("planted")
def test_planted(cell):
    """The features that make each class come out on top, and noise gets little weight."""
    found, floor, most = cell.measure(), cell.expected["recovered"], cell.expected["noise_ratio"]

    assert not cell.degenerate, cell.degenerate
    assert found.score >= floor, short("The share of planted features found", found.score, floor, found.interval)
    assert found.noise_ratio <= most, short("The weight of noise against planted features", found.noise_ratio, most)
