import pytest

from exai_bench.study.cell import short


@pytest.mark.exai("efficiency")
@pytest.mark.usefixtures("benchmark")
def test_efficiency(cell):
    """The library gives valid explanations within its memory and its budget of model calls, at any row count."""
    found, most = cell.measure(), cell.expected
    gigabytes, sent = found.peak_bytes / 1e9, [timing.rows_sent for timing in found.timings]
    budget, steady = found.probe_budget or float("inf"), sent[0] * most["growth"]

    assert not cell.degenerate, cell.degenerate
    assert gigabytes <= most["gigabytes"], short("Peak memory in GB", gigabytes, most["gigabytes"])
    assert max(sent) <= budget, short("The number of rows sent per explained row", max(sent), budget)
    assert sent[-1] <= steady, short("The number of rows sent per row at the largest count", sent[-1], steady)
    assert found.score <= most["seconds_per_row"], short("The time per row", found.score, most["seconds_per_row"])
