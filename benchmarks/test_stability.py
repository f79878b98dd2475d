import pytest

from exai_bench.study.cell import short


@pytest.mark.exai("stability")
def test_stability(cell):
    """Runs that differ in seed and background agree on the top features, globally and for each row."""
    found, floor = cell.measure(), cell.expected

    assert not cell.degenerate, cell.degenerate
    assert found.score >= floor["global"], short("Global stability", found.score, floor["global"], found.interval)
    assert found.local >= floor["local"], short("Local stability", found.local, floor["local"], found.local_interval)
