import pytest

from exai_bench.study.cell import short


@pytest.mark.exai("robustness")
def test_robustness(cell):
    """Unattacked, the explainer ignores the decoy. What survives the attack is for the baseline to watch."""
    found, expected = cell.measure(), cell.expected
    decoy, most, floor = found.decoy_first_unattacked, expected["decoy_first"], expected["score"]

    assert not cell.degenerate, cell.degenerate
    assert decoy <= most, short("The share of rows with the decoy first, without the attack,", decoy, most)
    assert found.score >= floor, short("Robustness", found.score, floor, found.interval)
