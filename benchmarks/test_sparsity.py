import pytest

from exai_bench.study.cell import short


@pytest.mark.exai("sparsity")
def test_sparsity(cell):
    """A few features carry the explanation, globally and in each row."""
    found, floor = cell.measure(), cell.expected["score"]

    assert not cell.degenerate, cell.degenerate
    assert found.score >= floor, short("Sparsity", found.score, floor, found.interval)
    assert found.gini > found.random_gini_limit, short("The Gini index", found.gini, found.random_gini_limit)
