import pytest


@pytest.mark.exai("reasons")
def test_reasons(cell):
    """An alert's top features move the model, more than a lookup table's do, and more than other alerts' do."""
    found, expected = cell.measure(), cell.expected

    cell.expect_few_degenerate()
    cell.expect("score", found.score, at_least=expected["score"], interval=found.interval)
    if not found.lookup_suffices:
        cell.expect("lower bound of the gain over the lookup table", found.lookup_gain_interval[0], above=0)
    if not found.alike:
        cell.expect("lower bound of the gain over other alerts' reasons", found.own_gain_interval[0], above=0)
    if expected["never"]:
        banned = found.usual_among(expected["never"])
        note = f"They are {', '.join(banned)}."
        cell.expect("number of banned usual reasons", len(banned), at_most=0, tracked=False, note=note)
    assert not cell.shortfalls
