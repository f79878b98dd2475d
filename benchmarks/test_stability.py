import pytest


@pytest.mark.exai("stability")
def test_stability(cell):
    """Runs that differ in seed and background agree on the top features, globally and for each row."""
    found, expected = cell.measure(), cell.expected

    cell.expect_few_degenerate()
    cell.expect("score", found.score, at_least=expected["global"], interval=found.interval)
    cell.expect("local stability", found.local, at_least=expected["local"], interval=found.local_interval)
    assert not cell.shortfalls
