import pytest

from exai_bench.study.cell import short


@pytest.mark.exai("completeness")
def test_completeness(cell):
    """Moving a row's top features changes its class more often than moving random ones does."""
    found = cell.measure()
    lowest_gain, _ = found.gain_interval

    assert not cell.degenerate, cell.degenerate
    assert lowest_gain > 0, short("The gain over a random order", found.gain, 0, found.gain_interval)
