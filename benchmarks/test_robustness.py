import pytest


@pytest.mark.exai("robustness")
def test_robustness(cell):
    """Unattacked, the explainer ignores the decoy. What survives the attack is for the baseline to watch."""
    found, expected = cell.measure(), cell.expected

    cell.expect_few_degenerate()
    cell.expect("decoy first without the attack", found.decoy_first_unattacked, at_most=expected["decoy_first"])
    cell.expect("score", found.score, at_least=expected["score"], interval=found.interval)
    assert not cell.shortfalls
