import pytest

from exai_bench.study.cell import short


@pytest.mark.exai("classifier")
def test_classifier(cell):
    """The model has learned something: its balanced accuracy is well above chance."""
    found = cell.measure()
    floor = found.control + cell.expected["above_chance"]

    assert found.score >= floor, short("Balanced accuracy", found.score, floor, found.interval)
