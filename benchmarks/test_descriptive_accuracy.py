import pytest

from exai_bench.study.cell import short


@pytest.mark.exai("descriptive_accuracy")
def test_descriptive_accuracy(cell):
    """Removing the top features costs accuracy, and more of it than 95% of random rankings do."""
    found = cell.measure()
    before, *_, after = found.scored.accuracy
    masked, limit = found.masked, found.random_limit

    assert not cell.degenerate, cell.degenerate
    assert masked.area <= limit, short("The masked area", masked.area, limit, masked.interval)
    assert after < before, short(f"Accuracy without the top {found.removed[-1]} features", after, before)
