import pytest


@pytest.mark.exai("sparsity")
def test_sparsity(cell):
    """A few features carry the explanation, globally and in each row."""
    found = cell.measure()

    cell.expect_few_degenerate()
    cell.expect("score", found.score, at_least=cell.expected["score"], interval=found.interval)
    cell.expect("Gini index", found.gini, above=found.random_gini_limit)
    assert not cell.shortfalls
