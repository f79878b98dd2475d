import pytest


@pytest.mark.exai("completeness")
def test_completeness(cell):
    """Moving a row's top features changes its class more often than moving random ones does."""
    found = cell.measure()
    lowest_gain, _ = found.gain_interval

    cell.expect_few_degenerate()
    cell.expect("lower bound of the gain over a random order", lowest_gain, above=0)
    assert not cell.shortfalls
