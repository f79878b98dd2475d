import pytest

from exai_bench.study.cell import short


@pytest.mark.exai("shuffled_labels")
def test_shuffled_labels(cell):
    """Explanations describe the model: they change when it is trained on shuffled labels."""
    found, most = cell.measure(), cell.expected["similarity"]

    assert not cell.degenerate, cell.degenerate
    assert found.score <= most, short("The cosine between the explanations", found.score, most, found.interval)
