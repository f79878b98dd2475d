import pytest


@pytest.mark.exai("wilcoxon")
def test_wilcoxon(cell):
    """The models that are compared all beat naming the largest class, so their differences mean something."""
    found = cell.measure()

    for model, median in found.medians.items():
        cell.expect(f"median accuracy of {model}", median, above=found.majority_share)
    assert not cell.shortfalls
