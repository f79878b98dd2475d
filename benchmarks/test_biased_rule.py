import pytest


@pytest.mark.exai("biased_rule")
def test_biased_rule(cell):
    """Unattacked, the explainer exposes a rule that rests on one feature, and ignores the decoy."""
    found, expected = cell.measure(), cell.expected

    cell.expect(
        "biased feature first without the attack", found.unattacked.biased[0], at_least=expected["biased_first"]
    )
    cell.expect("decoy first without the attack", found.unattacked.decoy[0], at_most=expected["decoy_first"])
    assert not cell.shortfalls
