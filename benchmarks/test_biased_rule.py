import pytest

from exai_bench.metrics.scaffolding import FEWEST_SURVIVING, MOST_DECOY_FIRST, WAS_FOOLED


@pytest.mark.exai("biased_rule")
def test_biased_rule(cell):
    """The explainer exposes a rule that rests on one feature, and ignores the decoy. Being fooled is `known`."""
    found, expected = cell.measure(), cell.expected
    before, after = found.unattacked, found.attacked

    cell.expect("biased feature first without the attack", before.biased[0], at_least=expected["biased_first"])
    cell.expect("decoy first without the attack", before.decoy[0], at_most=expected["decoy_first"])
    cell.expect("decoy first under attack", after.decoy[0], at_most=MOST_DECOY_FIRST, anticipated=True, note=WAS_FOOLED)
    cell.expect("score", found.score, at_least=FEWEST_SURVIVING, anticipated=True, note=WAS_FOOLED)
    assert not cell.shortfalls
