import pytest


@pytest.mark.exai("classifier")
def test_classifier(cell):
    """The model has learned something: its balanced accuracy is well above chance."""
    found = cell.measure()

    cell.expect("score", found.score, at_least=found.control + cell.expected["above_chance"], interval=found.interval)
    assert not cell.shortfalls
