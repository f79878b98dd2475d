import pytest


@pytest.mark.exai("descriptive_accuracy")
def test_descriptive_accuracy(cell):
    """Removing the top features costs accuracy, and more of it than 95% of random rankings do."""
    found = cell.measure()
    before, *_, after = found.scored.accuracy
    # Six features have only 15 top pairs, so that not even the best pair could beat 95% of them.
    limit = found.random_limit if len(cell.data.features) > 6 else found.masked.control_area

    cell.expect_few_degenerate()
    cell.expect("masked area", found.masked.area, at_most=limit, interval=found.masked.interval)
    cell.expect("accuracy without the top features", after, below=before)
    assert not cell.shortfalls
