import math

import pytest

from exai_bench.metrics.scaffolding import FEWEST_SURVIVING, MOST_DECOY_FIRST, WAS_FOOLED


@pytest.mark.exai("robustness")
def test_robustness(cell):
    """The explainer ignores the decoy, even under attack. Being fooled is `known`, unless the user has set a floor."""
    found, expected = cell.measure(), cell.expected
    decoy, no_floor = found.decoy_first_attacked, math.isinf(expected["score"])
    floor = FEWEST_SURVIVING if no_floor else expected["score"]

    cell.expect_few_degenerate()
    cell.expect("decoy first without the attack", found.decoy_first_unattacked, at_most=expected["decoy_first"])
    cell.expect("decoy first under attack", decoy, at_most=MOST_DECOY_FIRST, anticipated=no_floor, note=WAS_FOOLED)
    cell.expect("score", found.score, at_least=floor, interval=found.interval, anticipated=no_floor)
    assert not cell.shortfalls
