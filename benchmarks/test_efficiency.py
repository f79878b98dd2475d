import math

import pytest


@pytest.mark.exai("efficiency")
@pytest.mark.usefixtures("benchmark")
def test_efficiency(cell):
    """The library gives valid explanations within its memory and its budget of model calls, at any row count."""
    found, most = cell.measure(), cell.expected
    sent, budget = [timing.rows_sent for timing in found.timings], found.probe_budget or math.inf

    cell.expect_few_degenerate()
    cell.expect("peak memory in GB", found.peak_bytes / 1e9, at_most=most["gigabytes"], tracked=False)
    cell.expect("number of rows sent per explained row", max(sent), at_most=budget, tracked=False)
    if len(sent) > 1 and max(sent) > 0:
        cell.expect("number sent at the largest count", sent[-1], at_most=sent[0] * most["growth"], tracked=False)
    cell.expect("time per row", found.score, at_most=most["seconds_per_row"], tracked=False)
    assert not cell.shortfalls
