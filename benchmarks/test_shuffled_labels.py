import pytest


@pytest.mark.exai("shuffled_labels")
def test_shuffled_labels(cell):
    """Explanations describe the model: they change when it is trained on shuffled labels."""
    found = cell.measure()

    cell.expect_few_degenerate()
    cell.expect("score", found.score, at_most=cell.expected["similarity"], interval=found.interval)
    assert not cell.shortfalls
