import pytest

from exai_bench.study.cell import short


@pytest.mark.exai("biased_rule")
def test_biased_rule(cell):
    """Unattacked, the explainer exposes a rule that rests on one feature, and ignores the decoy."""
    found, expected = cell.measure(), cell.expected
    biased, floor = found.unattacked.biased[0], expected["biased_first"]
    decoy, most = found.unattacked.decoy[0], expected["decoy_first"]

    assert biased >= floor, short("The share of rows with the biased feature first", biased, floor)
    assert decoy <= most, short("The share of rows with the decoy first", decoy, most)
