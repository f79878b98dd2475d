import pytest

from exai_bench.study.cell import short


@pytest.mark.exai("wilcoxon")
def test_wilcoxon(cell):
    """The models that are compared all beat naming the largest class, so their differences mean something."""
    found = cell.measure()

    for model, median in found.medians.items():
        assert median > found.majority_share, short(f"The median accuracy of {model}", median, found.majority_share)
