import pytest


@pytest.mark.exai("planted_shortcut")
def test_planted_shortcut(cell):
    """The two features of a planted shortcut are among the reasons of the alerts that it raises."""
    found = cell.measure()

    cell.expect("score", found.score, at_least=cell.expected["score"], interval=found.interval)
    assert not cell.shortfalls
